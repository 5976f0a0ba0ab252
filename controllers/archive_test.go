package controllers

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-im/holdfast/api/v1alpha1"
)

// answersOf returns the answers of pods 0, 1 and so on. Each is a /statusz in YAML, with "unready: true" for a pod that
// is not ready.
func answersOf(t *testing.T, statusz ...string) (answers []stateServerAnswer) {
	t.Helper()
	for i, text := range statusz {
		var fields struct {
			stateServerHealth
			Unready bool
		}
		check(t, yaml.UnmarshalStrict([]byte(text), &fields))
		pod := &corev1.Pod{}
		pod.Name = fmt.Sprint("pod-", i)
		if !fields.Unready {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		answers = append(answers, stateServerAnswer{fields.stateServerHealth, pod})
	}
	return answers
}

var archiveSpec = &v1alpha1.ArchiveSpec{URLSecret: v1alpha1.SecretKeyRef{Name: "db", Key: "uri"}}

func TestArchiveCondition(t *testing.T) {
	const well, without = `archive: {}`, `redis: ""`
	for _, tt := range []struct {
		name         string
		statusz      []string // newest first
		want, phrase string
	}{
		{"none answers", nil, "Unknown NoReport", "No StateServer"},
		{"all is well", []string{well, `archive: {lag_seconds: 30, sweeping: true}`}, "True Archiving", ""},
		{"the oldest of many is behind", []string{well, well, well, `archive: {lag_seconds: 30.5}`}, "False ArchiveBehind", "over 30s"},
		{"an outage explains the lag", []string{`archive: {lag_seconds: 99}`, `archive: {problem: no route}`},
			"False ArchiveUnavailable", "no route. Its URL is uri in Secret db"},
		{"the newest is quoted", []string{`archive: {problem: first}`, `archive: {problem: second}`}, "False ArchiveUnavailable", "first"},
		{"a new pod is refused", []string{`{unready: true, archive: {problem: wrong password}}`, without}, "False ArchiveRefused", "wrong password"},
		{"a pod is unready for want of Redis", []string{`{unready: true, redis: down, archive: {problem: no route}}`},
			"False ArchiveUnavailable", "no route"},
		{"an old pod still runs", []string{well, without}, "False MixedVersions", "pod-1 runs without the archive"},
		{"a gateway is too old", []string{`archive: {mixed: true}`}, "False MixedVersions", "or gateway is too old"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p := &pass{cluster: &v1alpha1.IMCluster{Spec: v1alpha1.IMClusterSpec{Archive: archiveSpec}}}
			p.archive = judgeArchive(archiveSpec, answersOf(t, tt.statusz...), true)
			got := meta.FindStatusCondition(p.buildStatus(nil, time.Now()).Conditions, v1alpha1.ConditionArchiveReady)
			if string(got.Status)+" "+got.Reason != tt.want || !strings.Contains(got.Message, tt.phrase) {
				t.Errorf("got %+v, want %s and a mention of %q", got, tt.want, tt.phrase)
			}
		})
	}
}

func TestArchiveStatus(t *testing.T) {
	const back = `archive: {all_in_redis: true}`
	for _, tt := range []struct {
		name     string
		statusz  []string
		complete bool
		want     v1alpha1.ArchiveStatus
	}{
		{"all say that the streams are back", []string{back, back}, true, v1alpha1.ArchiveStatus{AllInRedis: true}},
		{"one does not", []string{back, `archive: {}`}, true, v1alpha1.ArchiveStatus{}},
		{"one has no archive", []string{back, `redis: ""`}, true, v1alpha1.ArchiveStatus{}},
		{"one that was not heard may still evict", []string{back}, false, v1alpha1.ArchiveStatus{}},
		{"there are none", nil, true, v1alpha1.ArchiveStatus{}},
		{"one is sweeping", []string{`archive: {}`, `archive: {sweeping: true}`}, true, v1alpha1.ArchiveStatus{Sweeping: true}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			check(t, expect(judgeArchive(archiveSpec, answersOf(t, tt.statusz...), tt.complete).status, tt.want))
		})
	}
}

func TestArchiveReadyIsNotTheActiveCondition(t *testing.T) {
	p := &pass{cluster: &v1alpha1.IMCluster{Spec: v1alpha1.IMClusterSpec{Archive: archiveSpec}}}
	p.archive = judgeArchive(archiveSpec, answersOf(t, `archive: {}`), true)
	active := activeCondition(p.buildStatus(&problem{reason: reasonPaused}, time.Now()))
	check(t, errors.Join(expect(active.Type, ""), expect(active.Reason, reasonPaused)))
}

func TestLivePods(t *testing.T) {
	var pods []corev1.Pod
	for _, phase := range []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodFailed, corev1.PodSucceeded} {
		pods = append(pods, corev1.Pod{Status: corev1.PodStatus{Phase: phase}})
	}
	check(t, expect(livePods(pods), 2))
}
