package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
	"github.com/holdfast-im/holdfast/controllers/internal/objects"
)

// A record is what a ControllerRevision keeps of a revision. It is written once. So pods stay as they are when a later
// operator would build them otherwise, and the last good revision can be restored when the spec no longer has it.

// readRecord returns a revision's record, or nil if there is none.
func (p *pass) readRecord(ctx context.Context, component, revision string) (*objects.Record, error) {
	if revision == "" {
		return nil, nil
	}
	var live appsv1.ControllerRevision
	want := objects.ControllerRevision(p.cluster, component, revision, objects.Record{})
	if found, err := p.find(ctx, client.ObjectKeyFromObject(want), &live); err != nil || !found {
		return nil, err
	}
	if !metav1.IsControlledBy(&live, p.cluster) || !live.DeletionTimestamp.IsZero() {
		want.Data = live.Data
		if err := p.apply(ctx, want); err != nil { // This adopts an orphan, and refuses anyone else's.
			return nil, err
		}
	}
	record := &objects.Record{}
	if err := json.Unmarshal(live.Data.Raw, record); err != nil {
		return nil, fmt.Errorf("read ControllerRevision %s: %w", live.Name, err)
	}
	return record, nil
}

// ensureRecord returns a revision's record, which build makes if it has none yet.
func (p *pass) ensureRecord(ctx context.Context, component, revision string, build func() objects.Record) (*objects.Record, error) {
	if record, err := p.readRecord(ctx, component, revision); record != nil || err != nil {
		return record, err
	}
	first := build()
	return &first, p.apply(ctx, objects.ControllerRevision(p.cluster, component, revision, first))
}

// pruneRecords deletes a component's records, except for those of some revisions.
func (p *pass) pruneRecords(ctx context.Context, component string, keep ...string) error {
	var list appsv1.ControllerRevisionList
	selector := client.MatchingLabels{v1alpha1.LabelInstance: p.cluster.Name, objects.LabelRecord: component}
	if err := p.client.List(ctx, &list, client.InNamespace(p.cluster.Namespace), selector); err != nil {
		return fmt.Errorf("list ControllerRevisions: %w", err)
	}
	var errs []error
	for i := range list.Items {
		if record := &list.Items[i]; !slices.Contains(keep, revisionOf(record)) {
			errs = append(errs, p.remove(ctx, record))
		}
	}
	return errors.Join(errs...)
}
