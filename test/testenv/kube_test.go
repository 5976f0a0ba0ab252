//go:build kube

package testenv

import (
	"path/filepath"
	"testing"
)

func TestKubeAssetsRun(t *testing.T) {
	dir := KubeAssets(t)
	for _, name := range []string{"etcd", "kube-apiserver"} {
		if code := Start(t, filepath.Join(dir, name), "--version").Wait(); code != 0 {
			t.Errorf("%s --version exited with %d", name, code)
		}
	}
}
