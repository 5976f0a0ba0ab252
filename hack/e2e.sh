#!/usr/bin/env bash
# e2e.sh [TEST-FLAG...]: run test/e2e on real nodes. `make e2e` calls this.
# e2e.sh --install: only obtain the programs that such a run needs.
#
#   CLUSTER=lab      (default) on three kubelab nodes that exist for this run only
#   CLUSTER=current  on the cluster of the current KUBECONFIG, whose nodes pull from REGISTRY
set -euo pipefail
cd "$(dirname "$0")/.."

die() { echo "e2e: $*" >&2; exit 1; }

case ${CLUSTER:=lab} in
  lab)
    REGISTRY=localhost
    export KUBELAB_DIR=${KUBELAB_DIR:-/var/tmp/holdfast-e2e} # apart from a lab that you have started yourself
    hack/kubelab check || die "this machine cannot host the lab. Use a cluster: make e2e CLUSTER=current REGISTRY=..."
    mkdir -p "$KUBELAB_DIR"
    exec 9>"$KUBELAB_DIR/e2e.lock"
    flock -n 9 || die "another run is using $KUBELAB_DIR"
    hack/kubelab install 9>&-
    ;;
  current)
    [[ ${REGISTRY:-} ]] || die "CLUSTER=current needs REGISTRY, where you can push and the nodes can pull"
    hack/obtain.sh kubectl helm
    ;;
  *) die "CLUSTER must be lab or current" ;;
esac
hack/obtain.sh postgres node openssl curl
[[ ${1:-} != --install ]] || exit 0

# Compile first: the lab and the compiler would slow each other down.
unset MAKEFLAGS # It may name the job slots of `make test-all`, which this script does not inherit.
make --no-print-directory binary-{holdfast,holdfast-operator,custom-command}
# These two are bad releases.
GOOS=linux go build -o dist/failingsends ./test/e2e/failingsends
echo '{"Replace": {"cmd/holdfast/crash.go": "test/e2e/testdata/crash.go"}}' >dist/overlay.json
GOOS=linux go build -overlay dist/overlay.json -o dist/crashing/holdfast ./cmd/holdfast
release=$(hack/release.sh)
make --no-print-directory -C "$release" binary-{holdfast,holdfast-operator} VERSION="${release##*/}"
env -u GOOS -u GOARCH go test -c -vet=off -tags e2e -o bin/e2e.test ./test/e2e

# The tutorial's test needs holdfast for this machine, and the backend's packages, which the lab could not download.
# The page's packages are on the one line that names a file, and are left out.
env -u GOOS -u GOARCH go build -o dist/tutorial/ ./cmd/holdfast
sed -n '/\.tgz/d; s/^npm install //p' docs/tutorial.md |
  xargs npm install --prefix dist/tutorial --no-save --prefer-offline --no-audit --no-fund --loglevel error

# Each run has a tag of its own, so that no node has an older image by that name. The numbered tags hold the same
# program, which is enough for a rollout: the operator sees only the name.
tag=e2e-$(date +%s)
images() {
  "$@" dist/holdfast "$REGISTRY/holdfast:$tag"{,-2,-3,-4}
  "$@" dist/holdfast-operator "$REGISTRY/holdfast-operator:$tag"
  "$@" dist/custom-command "$REGISTRY/custom-command:$tag"
  "$@" dist/failingsends "$REGISTRY/failingsends:$tag"
  "$@" dist/crashing/holdfast "$REGISTRY/holdfast:$tag-crashing"
  "$@" "$release/dist/holdfast" "$REGISTRY/holdfast:$tag-release"
  "$@" "$release/dist/holdfast-operator" "$REGISTRY/holdfast-operator:$tag-release"
}
push() { bin/mkimage -push "$@"; }
load() { bin/mkimage -o dist/e2e.tar "$@" >/dev/null && hack/kubelab load dist/e2e.tar; }
tests=(bin/e2e.test -test.v -test.timeout 40m -registry "$REGISTRY" -tag "$tag")

if [[ $CLUSTER == current ]]; then
  images push
  exec "${tests[@]}" "$@"
fi

# The lock's descriptor is closed for these commands, or the lab's daemons would inherit it and hold the lock.
{
  hack/kubelab down # whatever a killed run has left
  trap 'hack/kubelab down' EXIT
  hack/kubelab up 3
  hack/kubelab exec kubectl taint node node3 e2e.holdfast.im/spare:NoSchedule # Only a test that cuts it off uses it.
  images load
  # The tests run in the lab's sandbox "control", whose address this is.
  hack/kubelab exec "${tests[@]}" -redis-image kubelab/redis:1 -shell-image kubelab/busybox:1 -cluster-ips \
    -own-address 10.200.0.1 -spare-node node3 "$@"
} 9>&-
