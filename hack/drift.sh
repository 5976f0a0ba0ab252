#!/usr/bin/env bash
# drift.sh COMMAND...: run a generator, and fail if it changes the work tree.
# It compares before with after, so changes that are not yet committed are fine.
set -euo pipefail
cd "$(dirname "$0")/.."

checksums() {
  git ls-files -z --cached --others --exclude-standard | sort -zu |
    while IFS= read -r -d '' file; do [[ ! -f $file ]] || printf '%s\0' "$file"; done |
    xargs -0 cksum
}

before=$(checksums)
"$@"
after=$(checksums)
if [[ $before != "$after" ]]; then
  echo "These generated files were out of date. They are regenerated now; commit them:" >&2
  printf '%s\n' "$before" "$after" | sort | uniq -u | cut -d' ' -f3- | sort -u | sed 's/^/  /' >&2
  exit 1
fi
