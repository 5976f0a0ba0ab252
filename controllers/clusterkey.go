package controllers

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/keyrotation"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
	"github.com/holdfast-im/holdfast/internal/clusterkey"
	"github.com/holdfast-im/holdfast/internal/plaintext"
	"github.com/holdfast-im/holdfast/internal/secretfile"
)

// These keys of the Secret NAME-keys-in-use hold the rest of a [keyrotation.State]. No pod mounts them.
const (
	keyPrevious   = "previous"
	keyNext       = "next"
	keyGeneration = "generation"
)

// annotationKeyRefresh changes on a pod that lacks the latest keys, so that the kubelet refreshes its volumes at once.
// It does so every refreshInterval, as the kubelet may not have seen the new Secret the first time.
const (
	annotationKeyRefresh = "holdfast.im/key-refresh"
	refreshInterval      = 5 * time.Second
)

// reconcileClusterKey takes the processes' keys a step towards those in NAME-keys, and sets p.keyring. If that stays
// nil, the pass cannot go on.
func (p *pass) reconcileClusterKey(ctx context.Context, keys *corev1.Secret) error {
	secret := objects.ClusterKeySecret(p.cluster)
	if err := p.apiReader.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read Secret %s: %w", secret.Name, err)
	} else if err := p.checkOwner(secret, "Secret "+secret.Name); err != nil {
		return err
	}
	before := keyState(keys, secret)
	p.useKeys(secret)
	if err := secretfile.CheckKeys(keys.Data[objects.ClusterKey]); err != nil {
		return stalled(reasonSecretInvalid, "Correct %s in Secret %s: %v", objects.ClusterKey, keys.Name, err)
	}

	pods, err := p.keyHolders(ctx)
	if err != nil {
		return err
	}
	var behind []*corev1.Pod
	if before.Previous != nil {
		behind = podsBehind(ctx, pods, before)
	}
	after := keyrotation.Next(before, keyrotation.Observation{
		Generation: p.cluster.Spec.ClusterKey.Generation,
		NewKey:     string(generate(objects.ClusterKey)),
		Settled:    len(behind) == 0,
		Direct:     slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return objects.Mounts(&pod.Spec, keys.Name, objects.ClusterKey) }),
	})
	if err := p.writeKeyState(ctx, keys, secret, after); err != nil {
		return err
	}
	p.useKeys(secret)

	switch {
	case after.Done():
		return nil
	case len(behind) == 0:
		return waiting(reasonRotatingKey, "The cluster key is being rotated")
	}
	errs := make([]error, len(behind))
	inParallel(behind, func(i int, pod *corev1.Pod) {
		errs[i] = p.annotate(ctx, pod, annotationKeyRefresh, time.Now().Truncate(refreshInterval).UTC().Format(time.RFC3339))
	})
	return errors.Join(errors.Join(errs...), waiting(reasonRotatingKey,
		"The cluster key is being rotated: pod %s has yet to read the latest keys. If this lasts, check that the operator can reach its port %d",
		behind[0].Name, meshPort(behind[0])))
}

func (p *pass) useKeys(secret *corev1.Secret) {
	p.secrets[secret.Name] = secret.Data
	p.keyring, _ = clusterkey.Parse(secret.Data[objects.ClusterKey]) // It is nil until the Secret has been written.
}

func keyState(keys, secret *corev1.Secret) keyrotation.State {
	lines := func(text []byte) (lines []string) {
		for _, line := range plaintext.Lines(text) {
			lines = append(lines, string(line))
		}
		return lines
	}
	generation, _ := strconv.ParseInt(string(secret.Data[keyGeneration]), 10, 64)
	return keyrotation.State{
		Wanted:     lines(keys.Data[objects.ClusterKey]),
		InUse:      lines(secret.Data[objects.ClusterKey]),
		Previous:   lines(secret.Data[keyPrevious]),
		Next:       string(secret.Data[keyNext]),
		Generation: generation,
	}
}

// writeKeyState writes whichever of the two Secrets differs from s. A write fails if its Secret has changed since it was read.
func (p *pass) writeKeyState(ctx context.Context, keys, secret *corev1.Secret, s keyrotation.State) error {
	text := func(lines []string) []byte { return []byte(strings.Join(lines, "\n")) }
	if !slices.Equal(s.Wanted, keyState(keys, secret).Wanted) {
		before := keys.DeepCopy()
		keys.Data[objects.ClusterKey] = text(s.Wanted)
		if err := p.patch(ctx, before, keys); err != nil {
			return err
		}
	}

	before, after := secret, secret.DeepCopy()
	after.Data = map[string][]byte{
		objects.ClusterKey: text(s.InUse), keyPrevious: text(s.Previous), keyNext: []byte(s.Next), keyGeneration: strconv.AppendInt(nil, s.Generation, 10),
	}
	maps.DeleteFunc(after.Data, func(_ string, value []byte) bool { return len(value) == 0 })
	switch {
	case before.UID == "":
		if err := p.client.Create(ctx, after, client.FieldOwner(objects.Manager)); err != nil {
			return writeError("create Secret "+after.Name, err)
		}
	case !maps.EqualFunc(before.Data, after.Data, bytes.Equal): // An orphan stays one: to adopt it would take the right to delete Secrets.
		if err := p.patch(ctx, before, after); err != nil {
			return err
		}
		p.advanced = true
	}
	*secret = *after
	return nil
}

// keyHolders returns the gateways and StateServers that run. It leaves out those on a node that is not Ready, which
// would hold a rotation up for as long. They get the keys when it returns.
func (p *pass) keyHolders(ctx context.Context) (holders []*corev1.Pod, err error) {
	for _, component := range []string{objects.StateServer, objects.Gateway} {
		pods, err := p.pods(ctx, component)
		if err != nil {
			return nil, err
		}
		for i := range pods {
			if pod := &pods[i]; running(pod, component) && p.onReadyNode(ctx, pod) {
				holders = append(holders, pod)
			}
		}
	}
	return holders, nil
}

func meshPort(pod *corev1.Pod) int32 {
	if pod.Labels[v1alpha1.LabelComponent] == objects.Gateway {
		return objects.PortsOf(&pod.ObjectMeta).Push
	}
	return objects.CommandPortOf(pod)
}

// podsBehind returns the pods that do not yet have the keys in use. It tries each key in a TLS handshake, which works
// with every release.
func podsBehind(ctx context.Context, pods []*corev1.Pod, s keyrotation.State) []*corev1.Pod {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	behind := slices.Clone(pods)
	inParallel(pods, func(i int, pod *corev1.Pod) {
		wrong := func(key string) bool {
			return accepts(ctx, address(pod, meshPort(pod)), key, s.InUse[0]) != slices.Contains(s.InUse, key)
		}
		if !slices.ContainsFunc(s.InUse, wrong) && !slices.ContainsFunc(s.Previous, wrong) {
			behind[i] = nil
		}
	})
	return slices.DeleteFunc(behind, func(pod *corev1.Pod) bool { return pod == nil })
}

// accepts reports whether the process at an address proves the key theirs, and admits a caller that proves ours.
func accepts(ctx context.Context, address, ours, theirs string) bool {
	caller, err := clusterkey.Parse([]byte(ours))
	server, serverErr := clusterkey.Parse([]byte(theirs))
	if errors.Join(err, serverErr) != nil {
		return false
	}
	config := caller.ClientTLS()
	config.VerifyConnection, config.NextProtos = server.ClientTLS().VerifyConnection, []string{"h2"}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	// In TLS 1.3 a client learns of a refusal only when it reads. A gRPC server that admits it speaks first.
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline) // It fails only once the connection is closed.
	_, err = conn.Read(make([]byte, 1))
	return err == nil
}
