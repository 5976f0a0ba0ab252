package controllers

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRedisPodsToReplace(t *testing.T) {
	for _, tt := range []struct {
		name, pods string // each pod's words, separated by commas
		pinned     bool   // StateServers go straight to the first pod
		want       string
	}{
		{name: "up to date", pods: "master ready, ready, ready"},
		{name: "a replica first", pods: "old master ready, old ready, old ready", want: "1"},
		{name: "then the other", pods: "old master ready, ready, old ready", want: "2"},
		{name: "the master last", pods: "old master ready, ready, ready", want: "0"},
		{name: "not while StateServers could not follow it", pods: "old master ready, ready, ready", pinned: true},
		{name: "not while one is going", pods: "old master ready, old going, old ready"},
		{name: "nor gone", pods: "old master ready, old ready"},
		{name: "nor copying the data", pods: "old master ready, , old ready"},
		{name: "nor on a lost node", pods: "old master ready, old lost, old ready"},
		{name: "nor with no master in sight", pods: "old ready, old ready, old ready"},
		{name: "nor with two", pods: "old master ready, old master ready, old ready"},
		{name: "a broken replica goes before a working one", pods: "master ready, old ready, old", want: "2"},
		{name: "a master that is loading its data stays", pods: "old master, ready, ready"},
		{name: "so does the one replica that could take a lost master's place", pods: "old lost, , old promotable"},
		{name: "a new password waits for a lost node", pods: "old password lost, old password ready, old password ready"},
		{name: "a new password needs all at once", pods: "old password ready, old password ready, old password", want: "0 1 2"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var members []redisPod
			for i, words := range strings.Split(tt.pods, ",") {
				is := func(word string) bool { return strings.Contains(words, word) }
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
				if is("going") {
					pod.DeletionTimestamp = new(metav1.Now())
				}
				members = append(members, redisPod{Pod: pod, master: is("master"), ready: is("ready"), outdated: is("old"), incompatible: is("password"), promotable: is("promotable"),
					lost: is("lost")})
			}
			var got []string
			for _, m := range redisPodsToReplace(members, !tt.pinned) {
				got = append(got, m.Name)
			}
			check(t, expect(strings.Join(got, " "), tt.want))
		})
	}
}
