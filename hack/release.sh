#!/usr/bin/env bash
# release.sh [COMMIT]: print the directory that holds the last release's source,
# or that commit's, which comes from Git's history on first use. Tests, checks
# and the benchmark compare today's with it.
set -euo pipefail
cd "$(dirname "$0")/.."

RELEASE=b5edde6e484226d5c43d935983e5db4954103662
if (($#)); then
  RELEASE=$(git rev-parse --quiet --verify --end-of-options "$1^{commit}") || {
    echo "There is no commit $1 in this checkout's history." >&2
    exit 1
  }
fi

# Tools pass over it: bin/ is ignored, and the release is a Go module of its own.
dir=$PWD/bin/release/${RELEASE:0:7}

if [[ ! -d $dir ]]; then
  if ! git cat-file -e "$RELEASE" 2>/dev/null; then
    echo "The last release, commit $RELEASE, is not in this checkout's history." >&2
    echo "Work in a Git clone, and if it is shallow, run: git fetch --unshallow" >&2
    exit 1
  fi
  # Several tests may ask at once. Each unpacks a copy, and the first to finish is kept.
  mkdir -p bin/release
  unpacked=$(mktemp -d bin/release/.XXXXXX)
  trap 'rm -rf "$unpacked"' EXIT
  git archive --prefix "${dir##*/}/" "$RELEASE" | tar -x -C "$unpacked"
  mv "$unpacked"/* bin/release/ 2>/dev/null || [[ -d $dir ]]
fi
echo "$dir"
