package controllers

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// apply creates or updates obj by server-side apply, and fills obj with the result. It writes only if the live object
// differs.
func (p *pass) apply(ctx context.Context, obj client.Object) error {
	kind, err := p.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	what := kind.Kind + " " + obj.GetName()

	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{objects.AnnotationApplied: objects.Digest(obj)}))
	want, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	delete(want, "status")

	live := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	if found, err := p.find(ctx, client.ObjectKeyFromObject(obj), live); err != nil {
		return fmt.Errorf("read %s: %w", what, err)
	} else if found {
		if err := p.checkOwner(live, what); err != nil {
			return err
		}
		have, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
		if err != nil {
			return err
		}
		if containsJSON(have, want) {
			return runtime.DefaultUnstructuredConverter.FromUnstructured(have, obj)
		}
		if service, ok := obj.(*corev1.Service); ok {
			if err := p.renumberPorts(ctx, live.(*corev1.Service), service); err != nil {
				return err
			}
		}
	}

	applied := &unstructured.Unstructured{Object: want}
	applied.SetGroupVersionKind(kind)
	err = p.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(applied), client.FieldOwner(objects.Manager), client.ForceOwnership)
	if err != nil {
		return writeError("apply "+what, err)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(applied.Object, obj)
}

// renumberPorts restores the numbers of a Service's ports after someone has edited them. Server-side apply identifies a
// port by its number, so it would add ours beside the edited one, and be refused for two ports of one name.
func (p *pass) renumberPorts(ctx context.Context, live, want *corev1.Service) error {
	fixed := live.DeepCopy()
	for i := range fixed.Spec.Ports {
		for _, port := range want.Spec.Ports {
			if have := &fixed.Spec.Ports[i]; have.Name == port.Name || have.Port == port.Port {
				have.Name, have.Port, have.Protocol = port.Name, port.Port, port.Protocol
			}
		}
	}
	if reflect.DeepEqual(fixed, live) {
		return nil
	}
	return p.patch(ctx, live, fixed)
}

// patch writes the difference between before and after, unless the object has changed since it was read. Unlike apply,
// it replaces lists whole.
func (p *pass) patch(ctx context.Context, before, after client.Object) error {
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	if err := p.client.Patch(ctx, after, patch, client.FieldOwner(objects.Manager)); err != nil {
		return writeError("patch "+after.GetName(), err)
	}
	return nil
}

// find reads an object from the cache, or else from the API server, and reports whether it exists. The cache holds only
// objects with our label, so a miss there does not mean that the name is free.
func (p *pass) find(ctx context.Context, key client.ObjectKey, into client.Object) (bool, error) {
	err := p.client.Get(ctx, key, into)
	if apierrors.IsNotFound(err) {
		err = p.apiReader.Get(ctx, key, into)
	}
	return err == nil, client.IgnoreNotFound(err)
}

// checkOwner returns a problem unless obj belongs to this IMCluster, so that nobody else's object is overwritten. An
// object that has our labels and no owner, as after `kubectl delete --cascade=orphan`, is adopted.
func (p *pass) checkOwner(obj client.Object, what string) error {
	owner := metav1.GetControllerOfNoCopy(obj)
	labelled := obj.GetLabels()[objects.LabelManagedBy] == objects.Manager && obj.GetLabels()[v1alpha1.LabelInstance] == p.cluster.Name
	switch {
	case !obj.GetDeletionTimestamp().IsZero():
		return waiting(reasonNameTaken, "%s is being deleted, and will then be made again", what)
	case owner != nil && owner.UID == p.cluster.UID, owner == nil && labelled:
		return nil
	case owner != nil && labelled:
		return waiting(reasonNameTaken, "%s belongs to an earlier IMCluster of this name, and is yet to be deleted", what)
	default:
		return stalled(reasonNameTaken, "%s exists and is not this IMCluster's: delete it, or give the IMCluster another name", what)
	}
}

// remove deletes the object that obj names, if the cache has it and it is ours.
func (p *pass) remove(ctx context.Context, obj client.Object) error {
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return client.IgnoreNotFound(err)
	}
	if p.checkOwner(obj, "") != nil {
		return nil //nolint:nilerr // It is somebody else's, or already going.
	}
	err := p.client.Delete(ctx, obj, client.Preconditions{UID: new(obj.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if client.IgnoreNotFound(err) != nil {
		return writeError("delete "+obj.GetName(), err)
	}
	return nil
}

// writeError wraps the error of a write. A refusal by the API server becomes a stalled problem, since a retry would be
// refused too. Any other error is retried.
func writeError(action string, err error) error {
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		return stalled(reasonRejected, "Kubernetes refused to %s: %v", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}

// containsJSON reports whether the JSON value have holds all that want does. It may hold more, since the API server
// fills in defaults and others may add fields. Selectors, ingress rules and lists of scalars, such as args, must be
// equal, because an addition changes their meaning.
func containsJSON(have, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			exact := key == "selector" || key == "nodeSelector" || key == "podSelector" || key == "ingress"
			if !containsJSON(have[key], value) || exact && !reflect.DeepEqual(value, have[key]) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		if len(want) > 0 && reflect.TypeOf(want[0]).Kind() != reflect.Map {
			return slices.Equal(have, want)
		}
		for _, element := range want {
			if !slices.ContainsFunc(have, func(h any) bool { return containsJSON(h, element) }) {
				return false
			}
		}
		return true
	default:
		return have == want
	}
}
