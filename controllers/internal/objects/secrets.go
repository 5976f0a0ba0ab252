package objects

import (
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// The keys of the Secret NAME-keys.
const (
	ClusterKey    = "cluster-key"
	jwtSecret     = "jwt-secret"
	apiKey        = "api-key"
	HookSecret    = "hook-secret"
	RedisPassword = "redis-password"
)

// HookSecretPrefix precedes the base64 of a hook secret, in the form that Standard Webhooks libraries take.
const HookSecretPrefix = "whsec_"

// GeneratedKeys are the values that the Secret NAME-keys must hold.
var GeneratedKeys = []string{ClusterKey, jwtSecret, apiKey, HookSecret, RedisPassword}

// KeysSecret returns the Secret NAME-keys, without data. Like the data volume it has no owner, so that an IMCluster
// that is deleted and made again accepts the tokens and the API key that its users already have. It has no instance
// label either: Argo CD may track by that, and prunes what has no owner.
func KeysSecret(c *v1alpha1.IMCluster) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Name:      Name(c, "keys"),
		Namespace: c.Namespace,
		Labels:    map[string]string{labelName: "holdfast", LabelManagedBy: Manager},
	}}
}

// ClusterKeySecret returns the Secret NAME-keys-in-use, without data. Pods read the cluster key from it and not from
// NAME-keys, so that the operator can take them to a new key in steps.
func ClusterKeySecret(c *v1alpha1.IMCluster) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: childMeta(c, "keys-in-use", "")}
	delete(secret.Labels, v1alpha1.LabelComponent)
	return secret
}

func clusterKeyFile(c *v1alpha1.IMCluster) SecretFile {
	f := generated(c, ClusterKey)
	f.Name = ClusterKeySecret(c).Name
	return f
}

// SecretFile is a value of a Secret that a pod reads from a file.
type SecretFile struct {
	v1alpha1.SecretKeyRef
	// Field is the part of the spec that names the value; empty if it is generated.
	Field string
	// ReadOnce means that a process has to be restarted to see a new value. It rereads the other files as it runs.
	ReadOnce bool
	// Keys means that each line of the file is a key, which has a least length.
	Keys bool
	// Verbatim means that crypto/x509 reads the file directly, so a byte order mark is not stripped.
	Verbatim bool

	file string // below secretsDir
	flag string // the command-line flag that is given the file's path; may be empty
}

func (f SecretFile) path() string { return path.Join(secretsDir, f.file) }

// generated returns the file for a key of NAME-keys.
func generated(c *v1alpha1.IMCluster, key string) SecretFile {
	return SecretFile{
		SecretKeyRef: v1alpha1.SecretKeyRef{Name: Name(c, "keys"), Key: key},
		Keys:         key != RedisPassword,
		file:         key,
		flag:         key + "-file",
	}
}

// or puts the user's value, if there is one, in place of the generated one.
func (f SecretFile) or(ref *v1alpha1.SecretKeyRef, field string) SecretFile {
	if ref != nil {
		f.SecretKeyRef, f.Field = *ref, field
	}
	return f
}

func (f SecretFile) readOnce() SecretFile {
	f.ReadOnce = true
	return f
}

const (
	caDir         = "ca"
	archiveCAFile = "archive-ca"
)

// StateServerSecrets returns every secret value that StateServers need.
func StateServerSecrets(c *v1alpha1.IMCluster) []SecretFile {
	auth, hooks := c.Spec.Auth, c.Spec.Hooks
	files := []SecretFile{
		clusterKeyFile(c),
		generated(c, apiKey).or(auth.APIKey, "spec.auth.apiKey"),
	}
	if auth.JWKSURL == "" && hooks.Authenticate == nil {
		files = append(files, generated(c, jwtSecret).or(auth.JWTSecret, "spec.auth.jwtSecret"))
	}
	if cmp.Or(hooks.Authenticate, hooks.Offline) != nil || hooks.BeforeSend != nil {
		files = append(files, generated(c, HookSecret).or(hooks.Secret, "spec.hooks.secret"))
	}
	if ca := c.Spec.StateServer.TrustedCA; ca != nil {
		files = append(files, SecretFile{file: caDir + "/ca.crt", Verbatim: true}.or(ca, "spec.stateServer.trustedCA").readOnce())
	}
	if archive := c.Spec.Archive; archive != nil {
		files = append(files, SecretFile{file: "archive-url", flag: "archive-url-file"}.or(&archive.URLSecret, "spec.archive.urlSecret"))
		if ca := archive.CASecret; ca != nil {
			files = append(files, SecretFile{file: archiveCAFile, Verbatim: true}.or(ca, "spec.archive.caSecret").readOnce())
		}
	}
	return append(files, redisSecrets(c)...)
}

// redisSecrets returns the secret values by which StateServers reach Redis.
func redisSecrets(c *v1alpha1.IMCluster) (files []SecretFile) {
	external := c.Spec.Redis.External
	if external == nil {
		return []SecretFile{generated(c, RedisPassword).readOnce()}
	}
	add := func(file string, ref *v1alpha1.SecretKeyRef, field string) {
		if ref != nil {
			files = append(files, SecretFile{file: file, flag: file + "-file"}.or(ref, "spec.redis.external."+field).readOnce())
		}
	}
	add("redis-url", &external.URLSecret, "urlSecret")
	add(RedisPassword, external.PasswordSecret, "passwordSecret")
	add("redis-sentinel-password", external.SentinelPasswordSecret, "sentinelPasswordSecret")
	add("redis-ca", external.CASecret, "caSecret")
	return files
}

// Secrets holds the data of Secrets by their name.
type Secrets map[string]map[string][]byte

// annotationSecrets on a pod template changes with the values that the pod reads only at start, which makes Kubernetes
// replace it.
const annotationSecrets = "holdfast.im/secrets-digest"

// SameSecrets reports whether two pods or templates were made for the same values of what they read only at start.
func SameSecrets(a, b *metav1.ObjectMeta) bool {
	return a.Annotations[annotationSecrets] == b.Annotations[annotationSecrets]
}

// RenewSecrets makes a template's pods restart for the values that another template was made for, and returns the
// revision that it then has.
func RenewSecrets(template, from *corev1.PodTemplateSpec) string {
	template.Annotations[annotationSecrets] = from.Annotations[annotationSecrets]
	template.Labels[v1alpha1.LabelRevision] = Digest(template)
	return template.Labels[v1alpha1.LabelRevision]
}

// digest hashes the values that a pod reads only at start. A secret salt goes in first, so that someone who may read
// pods but not Secrets cannot test guesses at a password. The salt is the generated Redis password because, unlike the
// other generated values, it is never rotated while pods run.
func (s Secrets) digest(c *v1alpha1.IMCluster, files []SecretFile) string {
	values := [][]byte{s[Name(c, "keys")][RedisPassword]}
	for _, f := range files {
		if f.ReadOnce {
			values = append(values, s[f.Name][f.Key])
		}
	}
	return Digest(values)
}
