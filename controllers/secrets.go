package controllers

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/secretfile"
)

// ensureKeys returns the Secret NAME-keys, after generating the values that it lacks. It changes no existing
// value, so users may bring their own. It does not regenerate a deleted value that pods still use, since that would
// invalidate every token signed with it.
func (p *pass) ensureKeys(ctx context.Context) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := p.apiReader.Get(ctx, client.ObjectKeyFromObject(objects.KeysSecret(p.cluster)), secret)
	absent := apierrors.IsNotFound(err)
	if absent {
		secret = objects.KeysSecret(p.cluster)
	} else if err != nil {
		return nil, fmt.Errorf("read the keys: %w", err)
	}

	before := secret.DeepCopy()
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	var added []string
	for _, key := range objects.GeneratedKeys {
		if len(secret.Data[key]) == 0 {
			secret.Data[key] = generate(key)
			added = append(added, key)
		}
	}

	if len(added) == 0 {
		return secret, nil
	}
	if lost, err := p.mountedKeys(ctx, secret.Name, added); err != nil {
		return nil, err
	} else if len(lost) > 0 {
		return nil, stalled(reasonSecretMissing, "Secret %s has lost %s, which pods use: restore the old values, or put new ones there yourself",
			secret.Name, strings.Join(lost, ", "))
	}

	// Either write fails if someone else has written since the read.
	if owner := client.FieldOwner(objects.Manager); absent {
		err = p.client.Create(ctx, secret, owner)
	} else {
		err = p.client.Patch(ctx, secret, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), owner)
	}
	names := strings.Join(added, ", ")
	if err != nil {
		return nil, writeError(fmt.Sprintf("write %s to Secret %s", names, secret.Name), err)
	}
	p.event(secret, corev1.EventTypeNormal, "KeysGenerated", "Generated %s in Secret %s", names, secret.Name)
	return secret, nil
}

// mountedKeys returns those of a Secret's keys that a pod of the cluster reads, there or in NAME-keys-in-use.
func (p *pass) mountedKeys(ctx context.Context, secret string, keys []string) ([]string, error) {
	var pods corev1.PodList
	if err := p.client.List(ctx, &pods, client.InNamespace(p.cluster.Namespace), client.MatchingLabels{v1alpha1.LabelInstance: p.cluster.Name}); err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp.IsZero() &&
				(objects.Mounts(&pod.Spec, secret, key) || objects.Mounts(&pod.Spec, objects.ClusterKeySecret(p.cluster).Name, key))
		})
	}), nil
}

// generate returns a new value for a key of NAME-keys: 256 random bits, as text that is safe in shells and headers.
func generate(key string) []byte {
	var bits [32]byte
	rand.Read(bits[:])
	if key == objects.HookSecret {
		return base64.StdEncoding.AppendEncode([]byte(objects.HookSecretPrefix), bits[:])
	}
	return hex.AppendEncode(nil, bits[:])
}

// readSecrets loads the Secrets that files name into p.secrets, and fails if a value is missing or invalid.
func (p *pass) readSecrets(ctx context.Context, files []objects.SecretFile) error {
	for _, f := range files {
		if _, known := p.secrets[f.Name]; !known {
			var secret corev1.Secret
			err := p.apiReader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: f.Name}, &secret)
			if apierrors.IsNotFound(err) {
				return stalled(reasonSecretMissing, "Secret %s does not exist: create it in namespace %s with the key %s, or correct %s",
					f.Name, p.cluster.Namespace, f.Key, f.Field)
			} else if err != nil {
				return fmt.Errorf("read Secret %s: %w", f.Name, err)
			}
			p.secrets[f.Name] = secret.Data
		}
		value := p.secrets[f.Name][f.Key]
		if len(plaintext.Trim(value)) == 0 {
			return stalled(reasonSecretMissing, "Secret %s has no value for the key %s: add it, or correct %s", f.Name, f.Key, f.Field)
		}
		if err := secretfile.CheckKeys(value); err != nil && f.Keys {
			return stalled(reasonSecretInvalid, "Correct %s in Secret %s: %v", f.Key, f.Name, err)
		}
		if f.Verbatim && !bytes.Equal(value, plaintext.Decode(value)) {
			p.warnings = append(p.warnings, fmt.Sprintf("%s in Secret %s starts with a byte order mark, which hides its first certificate or all of them: save it as plain UTF-8", f.Key, f.Name))
		}
	}
	return nil
}
