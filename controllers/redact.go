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
)

// redact removes secrets from the problem and the warnings, before they go into the status and its events.
func (p *pass) redact(worst *problem) {
	if worst != nil {
		worst.message = redact(worst.message, p.cluster, p.secrets)
	}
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
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.DeleteFunc(values, func(v string) bool { return len(v) < shortestSecret })
}
