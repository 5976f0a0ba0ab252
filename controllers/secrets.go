package controllers

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// ensureKeys returns the Secret NAME-keys, after adding the values that it
// lacks. It never changes one that is there, so users may bring their own.
func (p *pass) ensureKeys(ctx context.Context) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := p.live.Get(ctx, client.ObjectKeyFromObject(objects.KeysSecret(p.cluster)), secret)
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
			secret.Data[key] = randomKey()
			added = append(added, key)
		}
	}

	// Either write fails if someone else has written since the read.
	switch owner := client.FieldOwner(objects.Manager); {
	case len(added) == 0:
		return secret, nil
	case absent:
		err = p.client.Create(ctx, secret, owner)
	default:
		err = p.client.Patch(ctx, secret, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), owner)
	}
	names := strings.Join(added, ", ")
	if err != nil {
		return nil, writeError(fmt.Sprintf("write %s to Secret %s", names, secret.Name), err)
	}
	p.event(secret, corev1.EventTypeNormal, "KeysGenerated", "Generated %s in Secret %s", names, secret.Name)
	return secret, nil
}

// randomKey returns 256 bits as text, which survives shells and HTTP headers.
func randomKey() []byte {
	var key [32]byte
	rand.Read(key[:])
	return hex.AppendEncode(nil, key[:])
}

// readSecrets adds the Secrets that files name to secrets, and fails if a value is missing.
func (p *pass) readSecrets(ctx context.Context, secrets objects.Secrets, files []objects.SecretFile) error {
	for _, f := range files {
		if _, known := secrets[f.Name]; !known {
			var secret corev1.Secret
			err := p.live.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: f.Name}, &secret)
			if apierrors.IsNotFound(err) {
				return stalled(reasonSecretMissing, "Secret %s does not exist: create it in namespace %s with the key %s, or correct %s",
					f.Name, p.cluster.Namespace, f.Key, f.Field)
			} else if err != nil {
				return fmt.Errorf("read Secret %s: %w", f.Name, err)
			}
			secrets[f.Name] = secret.Data
		}
		if len(bytes.TrimSpace(secrets[f.Name][f.Key])) == 0 {
			return stalled(reasonSecretMissing, "Secret %s has no value for the key %s: add it, or correct %s", f.Name, f.Key, f.Field)
		}
	}
	return nil
}
