package controllers

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/redisurl"
)

const (
	redacted = "[redacted]"
	// shortestSecret is the least length that is redacted. Replacing a password like "is" would garble every message.
	shortestSecret = 6
)

var (
	urlUserinfo = regexp.MustCompile(`(://)[^\s"]*@`)
	urlQuery    = regexp.MustCompile(`(://[^\s"?]*\?)[^\s"]+`)

	// These find the password in a PostgreSQL URL, which url.Parse refuses if it has several hosts, and in a string of
	// keywords and values.
	userinfoPassword = regexp.MustCompile(`://[^:@/]*:(.*)@`)
	keywordPassword  = regexp.MustCompile(`password\s*=\s*(?:'((?:\\.|[^'\\])*)'|(\S+))`)
)

// redact removes secrets from the messages of a pass, before they go into the status and its events.
func (p *pass) redact(worst *problem) {
	if worst != nil {
		worst.message = redact(worst.message, p.cluster, p.secrets)
	}
	p.archive.message = redact(p.archive.message, p.cluster, p.secrets)
	for i, warning := range p.warnings {
		p.warnings[i] = redact(warning, p.cluster, p.secrets)
	}
}

// redact removes a cluster's secrets, and any URL's credentials, from a message. Messages quote admission webhooks,
// kubelets and custom StateServers, and are shown to people who may have no right to read Secrets.
func redact(message string, c *v1alpha1.IMCluster, secrets objects.Secrets) string {
	for _, secret := range secretValues(c, secrets) {
		message = strings.ReplaceAll(message, secret, redacted)
	}
	message = urlUserinfo.ReplaceAllString(message, "${1}"+redacted+"@")
	return urlQuery.ReplaceAllString(message, "${1}"+redacted)
}

// secretValues returns the strings to redact, longest first: replacing a short one inside a longer one would leave the
// rest of the longer one readable.
func secretValues(c *v1alpha1.IMCluster, secrets objects.Secrets) []string {
	// A hook's URL may have a token anywhere, even in its path.
	values := []string{string(c.Spec.Auth.JWKSURL)}
	hooks := c.Spec.Hooks
	for _, hook := range []*v1alpha1.Hook{hooks.Authenticate, hooks.Offline, &cmp.Or(hooks.BeforeSend, &v1alpha1.BeforeSendHook{}).Hook} {
		if hook != nil {
			values = append(values, string(hook.URL))
		}
	}
	for _, f := range objects.StateServerSecrets(c) {
		for _, line := range plaintext.Lines(secrets[f.Name][f.Key]) {
			values = append(values, string(line), strings.TrimPrefix(string(line), objects.HookSecretPrefix))
			u, err := redisurl.Parse(string(line), false)
			if err != nil { // A URL that StateServers refuse still has its password.
				u, err = url.Parse(string(line))
			}
			if err == nil {
				password, _ := u.User.Password()
				values = append(values, password, u.Query().Get("password"))
			}
		}
	}
	if archive := c.Spec.Archive; archive != nil {
		values = append(values, postgresPasswords(string(secrets[archive.URLSecret.Name][archive.URLSecret.Key]))...)
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.DeleteFunc(values, func(v string) bool { return len(v) < shortestSecret })
}

// postgresPasswords returns the passwords in a connection string, both as they are written and as they are sent.
func postgresPasswords(connection string) (passwords []string) {
	for _, match := range userinfoPassword.FindAllStringSubmatch(connection, -1) {
		sent, _ := url.PathUnescape(match[1])
		passwords = append(passwords, match[1], sent)
	}
	unescape := strings.NewReplacer(`\\`, `\`, `\'`, `'`)
	for _, match := range keywordPassword.FindAllStringSubmatch(connection, -1) {
		written := cmp.Or(match[1], match[2])
		passwords = append(passwords, written, unescape.Replace(written))
	}
	return passwords
}
