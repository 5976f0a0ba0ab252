//go:build kube

package controllers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

const addArchive = `{"archive":{"urlSecret":{"name":"db","key":"uri"}}}`

func (f *fixture) launchWithArchive() {
	f.t.Helper()
	f.putSecret("db", map[string]string{"uri": "postgres://app:hunter2@db/app"})
	f.launch(func(c *v1alpha1.IMCluster) { c.Spec.Archive = archiveSpec.DeepCopy() })
	f.awaitArchive("True Archiving")
}

// reportArchive sets what StateServers say of the archive in /statusz.
func (f *fixture) reportArchive(fields map[string]any) { f.locked(func() { f.archive = fields }) }

// awaitArchive waits until ArchiveReady has a status and a reason, such as "True Archiving", and phrases in its message.
func (f *fixture) awaitArchive(want string, phrases ...string) {
	f.t.Helper()
	f.await("ArchiveReady to be "+want, func() error {
		c := f.cluster()
		got := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionArchiveReady)
		lacks := func(phrase string) bool { return !strings.Contains(got.Message, phrase) }
		if got == nil || got.ObservedGeneration != c.Generation || string(got.Status)+" "+got.Reason != want || slices.ContainsFunc(phrases, lacks) {
			return fmt.Errorf("it is %+v", got)
		}
		return nil
	})
}

func (f *fixture) checkNoArchive() {
	f.t.Helper()
	status := f.cluster().Status
	check(f.t, errors.Join(expect(status.Archive, nil), expect(len(status.Conditions), 3)))
}

func (f *fixture) eventsText() string {
	var events eventsv1.EventList
	check(f.t, f.List(f.ctx, &events, client.InNamespace(f.namespace)))
	return fmt.Sprint(events.Items)
}

func testArchive(f *fixture) {
	f.launch()
	f.checkNoArchive()
	pods := f.gatewayPods()
	var revisions []string
	rollouts := func() int {
		revisions = slices.Compact(append(revisions, revisionOf(&get[appsv1.Deployment](f, "chat-stateserver").Spec.Template)))
		return len(revisions) - 1
	}
	rollouts()

	f.change(addArchive)
	f.change(`{"archive":{"caSecret":{"name":"db","key":"ca.crt"}}}`)
	f.awaitCondition("Stalled", "SecretMissing", "Secret db does not exist", "spec.archive.urlSecret")
	f.awaitArchive("Unknown NoReport")
	f.putSecret("db", map[string]string{"uri": "host=db"}) // It is shorter than a key may be.
	f.awaitCondition("Stalled", "SecretMissing", "no value for the key ca.crt", "spec.archive.caSecret")
	check(f.t, expect(rollouts(), 0))

	f.patch(&corev1.Secret{}, "db", `{"stringData":{"ca.crt":"one authority"}}`)
	f.awaitReady()
	f.awaitArchive("True Archiving")
	if table := f.run(f.t, "kubectl", "get", "imc", "-o", "wide", "-n", f.namespace); !strings.Contains(table, " Archiving ") {
		f.t.Errorf("kubectl get printed:\n%s", table)
	}

	f.patch(&corev1.Secret{}, "db", `{"stringData":{"uri":"host=db password=rotated"}}`)
	f.awaitPasses(2)
	check(f.t, expect(rollouts(), 1))
	f.patch(&corev1.Secret{}, "db", `{"stringData":{"ca.crt":"\ufeffanother authority"}}`)
	f.awaitCondition("Ready", "RolledOut", "ca.crt in Secret db starts with a byte order mark")
	check(f.t, expect(rollouts(), 2))

	f.change(`{"archive":null}`)
	f.awaitReady()
	f.checkNoArchive()
	f.awaitEvents("Archiving", "ArchiveRemoved")
	check(f.t, expect(slices.Equal(f.gatewayPods(), pods), true))
}

// testArchiveOutage rolls both tiers out while PostgreSQL is away.
func testArchiveOutage(f *fixture) {
	f.launchWithArchive()
	f.reportArchive(map[string]any{"problem": "no route\x1b for hunter2", "lag_seconds": 45})
	f.awaitArchive("False ArchiveUnavailable", "no route  for [redacted]", "Secret db")

	f.change(`{"gateway":{"image":"holdfast:2"},"stateServer":{"image":"holdfast:2"}}`)
	f.awaitCondition("Ready", "RolledOut", "Warning: the condition ArchiveReady is false, with the reason ArchiveUnavailable")
	check(f.t, expect(health(f.t, f.cluster()), "Current Healthy"))

	f.reportArchive(map[string]any{"lag_seconds": 90})
	f.awaitArchive("False ArchiveBehind")
	version := f.cluster().ResourceVersion
	f.reportArchive(map[string]any{"lag_seconds": 60})
	f.awaitPasses(3)
	check(f.t, expect(f.cluster().ResourceVersion, version))

	f.reportArchive(map[string]any{"mixed": true})
	f.awaitArchive("False MixedVersions")
	f.reportArchive(nil)
	f.awaitArchive("True Archiving")
	check(f.t, expect(activeCondition(f.cluster().Status).Message, "Every tier is up to date and ready"))

	f.awaitEvents("ArchiveUnavailable", "ArchiveBehind", "MixedVersions")
	if said := fmt.Sprint(f.eventsText(), f.children()); strings.Contains(said, "hunter2") {
		f.t.Errorf("the password is in an object that is not a Secret: %s", said)
	}
}

func testArchiveRefuses(f *fixture) {
	f.launch()
	f.putSecret("db", map[string]string{"uri": "postgres://app:hunter2@db/app"})
	f.reportArchive(map[string]any{"problem": "hunter2 is the wrong password"})
	f.stateServersHeld = true
	f.change(addArchive)
	f.awaitCondition("Reconciling", "ArchiveRefused", "[redacted] is the wrong password", "uri in Secret db")
	f.awaitArchive("False ArchiveRefused", "[redacted] is the wrong password")

	f.reportArchive(nil)
	f.stateServersHeld = false
	f.awaitReady()
	f.awaitArchive("True Archiving")
}

func testArchiveTurnedOff(f *fixture) {
	f.launchWithArchive()
	f.stateServersHeld = true
	f.change(`{"archive":{"evictAfter":"0s"}}`)
	f.awaitCondition("Reconciling", "StateServersNotReady")
	// Until the rollout ends, a StateServer with the earlier setting could evict a stream again.
	f.reportArchive(map[string]any{"all_in_redis": true, "sweeping": true})
	f.await("the report", func() error { return expect(*f.cluster().Status.Archive, v1alpha1.ArchiveStatus{Sweeping: true}) })

	f.stateServersHeld = false
	f.awaitReady()
	f.run(f.t, "kubectl", "wait", "imcluster/chat", "--for=jsonpath={.status.archive.allInRedis}=true", "-n", f.namespace)
	f.change(`{"archive":null}`)
	f.awaitReady()
	f.checkNoArchive()
	check(f.t, expect(strings.Contains(f.eventsText(), "ArchiveRemoved"), false))
}
