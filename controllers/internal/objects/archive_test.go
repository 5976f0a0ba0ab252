package objects

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestArchiveSettings(t *testing.T) {
	const urlFile = "--archive-url-file=/etc/holdfast/archive-url"
	for _, tt := range []struct {
		name, spec string
		want       []string // the arguments and variables that concern the archive
	}{
		{"none", ``, nil},
		{"the StateServer's defaults", `archive: {urlSecret: {name: db, key: uri}, topics: []}`, []string{urlFile}},
		{"zero is not the default", `archive: {urlSecret: {name: db, key: uri}, ttl: 0s, evictAfter: 0s}`,
			[]string{urlFile, "--archive-ttl=0s", "--archive-evict-after=0s"}},
		{"every flag", `archive: {urlSecret: {name: db, key: uri}, ttl: 8760h, topics: ["orders.*", $audit], evictAfter: 90m}`,
			[]string{urlFile, "--archive-ttl=8760h0m0s", "--archive-topics=orders.*,$$audit", "--archive-evict-after=1h30m0s"}},
		{"a CA", `archive: {urlSecret: {name: db, key: uri}, caSecret: {name: ca, key: ca.crt}}`,
			[]string{urlFile, "PGSSLROOTCERT=/etc/holdfast/archive-ca", "PGSSLMODE=verify-full"}},
		{"the user's mode wins",
			`{archive: {urlSecret: {name: db, key: uri}, caSecret: {name: ca, key: ca.crt}}, stateServer: {env: [{name: PGSSLMODE, value: verify-ca}]}}`,
			[]string{urlFile, "PGSSLROOTCERT=/etc/holdfast/archive-ca", "PGSSLMODE=verify-ca"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			container := StateServerTemplate(cluster(t, tt.spec), nil).Spec.Containers[0]
			var got []string
			for _, arg := range container.Args {
				if strings.HasPrefix(arg, "--archive") {
					got = append(got, arg)
				}
			}
			for _, v := range container.Env {
				got = append(got, v.Name+"="+v.Value)
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestArchiveSecrets(t *testing.T) {
	c := cluster(t, `archive: {urlSecret: {name: db, key: uri}, caSecret: {name: db, key: ca.crt}}`)
	before := StateServerTemplate(c, nil)
	for _, key := range []string{"uri", "ca.crt"} {
		after := StateServerTemplate(c, Secrets{"db": {key: []byte("new")}})
		if rolls := !cmp.Equal(before, after); rolls != (key == "ca.crt") {
			t.Errorf("changing %s rolls the StateServers: %t", key, rolls)
		}
		if !Mounts(&after.Spec, "db", key) {
			t.Errorf("StateServers do not mount %s", key)
		}
	}
	// CloudNativePG keeps the authority's private key in the same Secret.
	if Mounts(&before.Spec, "db", "ca.key") || slices.ContainsFunc(before.Spec.Volumes[0].Projected.Sources, mountsAllKeys) {
		t.Error("StateServers mount more of a Secret than the spec names")
	}
}

func mountsAllKeys(source corev1.VolumeProjection) bool { return len(source.Secret.Items) == 0 }
