#!/usr/bin/env bash
# obtain.sh PROGRAM...: make sure that each program is in bin/ or on PATH.
#
# A missing program comes from the first of its sources that works on this machine. If none does, the script says what
# to install and fails. Only from_system needs root or writes outside bin/ and the tools' own caches, so the programs
# of `make test` must never use it.
set -euo pipefail

KUBERNETES=1.34 HELM=4.2.0 BUF=1.66.0 GOLANGCI_LINT=2.12.2 SELENE=0.29.0 SETUP_ENVTEST=release-0.25

# POSTGRES_TOOLS are put in bin/ together with postgres.
POSTGRES_TOOLS="initdb psql createdb dropdb pg_dump pg_restore pg_basebackup"

bin=$(cd "$(dirname "$0")/.." && pwd)/bin
PATH=$bin:$PATH
mkdir -p "$bin"

have() { type -P "$1" >/dev/null; }

# at_least PROGRAM MAJOR MINOR succeeds if the program reports this version or a later one.
at_least() {
  [[ $("$1" --version 2>/dev/null) =~ v=?([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] > $2 || BASH_REMATCH[1] == $2 && BASH_REMATCH[2] >= $3))
}

# usable PROGRAM succeeds if the program is there, in a version that will do.
usable() {
  case $1 in
    # The linter's version must be CI's, since each has other rules. conda-forge's build does not report its version,
    # so that is read from the name of its package.
    golangci-lint)
      [[ $(golangci-lint version --short 2>/dev/null) == "$GOLANGCI_LINT" ]] ||
        { [[ -L $bin/$1 ]] && compgen -G "$bin/.conda/$1/conda-meta/$1-$GOLANGCI_LINT-*" >/dev/null; } ;;
    buf) [[ $(buf --version 2>/dev/null) == "$BUF" ]] ;;
    # The tests of Redis Cluster's failover and TLS fail on Redis 7.0.
    redis-server | valkey-server) at_least "$1" 7 2 ;;
    postgres) [[ $(postgres --version 2>/dev/null) =~ \)\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 14)) && have initdb ;;
    node) at_least node 20 10 ;;
    java) [[ $(java --list-modules 2>/dev/null) =~ jdk\.compiler@([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)) ;;
    chromium) have "${CHROMIUM:-chromium}" ;;
    cc) have "$(go env CC)" || [[ $(go env GOHOSTOS) == darwin ]] ;;
    *) have "$1" ;;
  esac
}

# ---- Sources. Each takes the name of a package, and provides $program or fails. ----

from_conda() {
  have micromamba &&
    micromamba create -q -y -p "$bin/.conda/$program" --override-channels -c conda-forge "$1" >/dev/null &&
    ln -sf ".conda/$program/bin/$program" "$bin/$program"
}

from_go() { rm -f "$bin/$program" && GOBIN=$bin go install "$1"; }

# from_pip PYTHON PACKAGE installs into an environment of its own, which is conda's or else a venv of this machine's Python.
from_pip() {
  local dir=$bin/.conda/$program
  if have micromamba; then micromamba create -q -y -p "$dir" --override-channels -c conda-forge "python=$1" pip >/dev/null
  else "python$1" -m venv "$dir"
  fi && "$dir/bin/python" -m pip install -q "$2" && ln -sf ".conda/$program/bin/$program" "$bin/$program"
}

from_envtest() {
  local assets
  have setup-envtest ||
    GOBIN=$bin go install "sigs.k8s.io/controller-runtime/tools/setup-envtest@$SETUP_ENVTEST" || return
  assets=$(setup-envtest use -p path "$KUBERNETES.x") && ln -sf "$assets/$program" "$bin/$program"
}

# from_deb PACKAGE... unpacks Debian or Ubuntu packages into bin/.deb, with the libraries that this machine lacks.
# Nothing is installed, so it needs no root and starts no server.
from_deb() {
  local dir=$bin/.deb/$program archive
  have apt-get && apt_index && rm -rf "$dir" && mkdir -p "$dir/partial" || return
  own_apt -o "Dir::Cache::archives=$dir" install --download-only --reinstall --no-install-recommends "$@" || return
  for archive in "$dir"/*.deb; do dpkg-deb -x "$archive" "$dir" && rm "$archive" || return; done
  wrap_deb "$program"
}

# wrap_deb NAME makes bin/NAME run a program that from_deb has unpacked. As with conda, it is a link into a directory
# that works wherever it is copied, which test/testenv relies on to run a server as another user.
wrap_deb() {
  local dir=$bin/.deb/$program path
  for path in "$dir"/usr/lib/postgresql/*/bin/"$1" "$dir"/usr/{bin,sbin}/"$1" ""; do [[ -x $path ]] && break; done
  [[ $path ]] && mkdir -p "$dir/wrappers" || return
  cat >"$dir/wrappers/$1" <<END && chmod +x "$dir/wrappers/$1" && ln -sf ".deb/$program/wrappers/$1" "$bin/$1"
#!/bin/sh
dir=\$(readlink -f "\$0") && dir=\${dir%/*/*}
for libraries in "\$dir"/lib/*-linux-* "\$dir"/usr/lib/*-linux-*; do
  export LD_LIBRARY_PATH="\$libraries\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
done
exec "\$dir/${path#"$dir/"}" "\$@"
END
}

postgres_from_conda() {
  local tool
  from_conda postgresql || return
  for tool in $POSTGRES_TOOLS; do ln -sf ".conda/postgres/bin/$tool" "$bin/$tool" || return; done
}

# Under root the tests run PostgreSQL as another user, who may be unable to enter the checkout. They then copy the
# installation, which only Debian's build allows. conda-forge's has to be installed where that user can reach it.
postgres_out_of_reach() {
  local dir=$bin
  ((EUID == 0)) || return
  while [[ $dir && $(ls -Ldn "$dir") == ?????????[xt]* ]]; do dir=${dir%/*}; done
  [[ $dir ]]
}

postgres_from_conda_outside() {
  local outside
  have micromamba && outside=$(mktemp -d /var/tmp/holdfast-postgres.XXXXXX) && chmod 755 "$outside" &&
    (umask 022 && bin=$outside && postgres_from_conda) && ln -sf "$outside"/* "$bin"
}

# The names of Debian's packages have the major version in them, which is read from the empty package postgresql.
postgres_from_deb() {
  local tool
  have apt-get && apt_index && [[ $(own_apt download --print-uris postgresql) =~ postgresql_([0-9]+) ]] &&
    from_deb postgresql{,-client}-"${BASH_REMATCH[1]}" || return
  for tool in $POSTGRES_TOOLS; do wrap_deb "$tool" || return; done
}

# from_valkey makes redis-server a link to valkey-server, for systems whose Redis is too old, such as Debian 12.
from_valkey() {
  local program=valkey-server
  rm -rf "$bin/redis-server" "$bin/.deb/redis-server"
  usable $program || { obtain && hash -r && usable $program; } || return
  echo "There is no Redis 7.2 or later to be had here, so the tests use Valkey in its place." >&2
  ln -s "$(type -P $program)" "$bin/redis-server"
}

# own_apt is apt-get with the machine's mirrors and keys, and with its index in bin/.apt, where any user may write.
own_apt() {
  apt-get -qq -c "$bin/.apt/apt.conf" -o "Dir::State::lists=$bin/.apt/lists" -o "Dir::Cache=$bin/.apt" \
    -o "Dir::Etc::sourcelist=$bin/.apt/sources.list" -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)" "$@"
}

# apt_index downloads own_apt's index, once for each run of this script. On Debian it adds the backports of the
# machine's mirror, because Debian 12 has Valkey only there.
apt_index() {
  [[ ! ${indexed:-} ]] || return 0
  indexed=yes
  local sources=$bin/.apt/sources.list known
  mkdir -p "$bin/.apt/lists/partial" || return
  # The machine's hooks would write to the system's directories.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$bin/.apt/apt.conf"
  cat /etc/apt/sources.list >"$sources" 2>/dev/null
  own_apt update # One unreachable source is no reason to give up: the package may be in another.
  # shellcheck disable=SC2016 # apt-get expands these
  known=$(own_apt indextargets --format '$(REPO_URI) $(CODENAME)' 'Label: Debian' 'Component: main' | sort -u)
  if [[ $known && $(own_apt indextargets --format '$(CODENAME)') != *-backports* ]]; then
    printf '\ndeb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s-backports main\n' \
      "${known%%$'\n'*}" >>"$sources"
    own_apt update
  fi
  return 0
}

# from_system DEBIAN-NAMES OTHER-NAMES installs packages with the system's package manager, under sudo unless root.
# shellcheck disable=SC2086 # each argument is a list
from_system() {
  local root=env
  ((EUID == 0)) || root=sudo
  if have brew; then brew install $2
  elif have apt-get; then $root apt-get -qq update && $root apt-get -qq install -y --no-install-recommends $1
  elif have dnf; then $root dnf install -y $2
  elif have apk; then $root apk add $2
  elif have pacman; then $root pacman -S --needed --noconfirm $2
  else false
  fi
}

obtain() {
  case $program in
    # These are the programs of `make test`. Debian's server packages hold only a link to a binary in their tools.
    redis-server)
      from_conda redis-server || { from_deb redis-server redis-tools && usable redis-server; } || from_valkey ;;
    valkey-server) from_conda valkey-server || from_deb valkey-server valkey-tools ;;
    redis-cli) from_conda redis-server || from_deb redis-tools ;;
    postgres)
      if postgres_out_of_reach; then postgres_from_deb || postgres_from_conda_outside
      else postgres_from_conda || postgres_from_deb
      fi ;;

    pgbouncer) from_deb pgbouncer || from_system pgbouncer pgbouncer ;; # conda-forge lacks it.
    nginx) from_deb nginx libnginx-mod-stream || from_system "nginx libnginx-mod-stream" nginx ;;
    haproxy) from_deb haproxy || from_system haproxy haproxy ;;
    curl) from_conda curl || from_system curl curl ;;
    openssl) from_conda openssl || from_system openssl openssl ;;
    websockets) from_conda websockets || from_pip 3 websockets ;;
    wstest) from_pip 2 autobahntestsuite ;;
    etcd) from_conda etcd || from_envtest || from_deb etcd-server ;;
    kube-apiserver) from_conda "kubernetes-server=$KUBERNETES" || from_envtest ;;
    kubectl) from_conda "kubernetes-client=$KUBERNETES" || from_envtest ;;
    helm) from_conda "kubernetes-helm=$HELM" || from_go "helm.sh/helm/v4/cmd/helm@v$HELM" ;;
    buf) from_conda "buf=$BUF" || from_go "github.com/bufbuild/buf/cmd/buf@v$BUF" ;;
    golangci-lint)
      from_conda "golangci-lint=$GOLANGCI_LINT" ||
        from_go "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$GOLANGCI_LINT" ;;
    selene) from_conda "selene=$SELENE" ;;
    # conda-forge's prometheus lacks promtool. Debian 12 has it in prometheus, and Debian 13 in a package of its own.
    promtool) from_deb promtool 2>/dev/null || from_deb prometheus || from_system prometheus prometheus ;;
    node) from_conda "nodejs=22" && ln -sf .conda/node/bin/np{m,x} "$bin" ;;
    java) from_conda "openjdk=17" || from_system default-jdk-headless openjdk ;;
    mvn) from_conda maven || from_system maven maven ;;
    chromium) from_system chromium chromium ;;
    cc) from_system "gcc libc6-dev" gcc ;;
    *) false ;;
  esac
}

advice() {
  case $program in
    redis-server | valkey-server)
      echo "Install micromamba, which needs no root, and try again. Or put version 7.2 or later on PATH or in $bin:" \
        "Homebrew, dnf, apk and pacman call its package ${program%-server}, as in: brew install ${program%-server}" ;;
    redis-cli) echo "It comes with Redis. Put it on PATH or in $bin, or install micromamba and try again." ;;
    postgres)
      echo "Install micromamba, which needs no root, and try again. Or put the directory of PostgreSQL's programs," \
        "version 14 or later, on PATH." ;;
    pgbouncer | nginx | haproxy) echo "Put it on PATH or in $bin." ;;
    java) echo "Put a JDK of version 17 or later on PATH, or install micromamba and try again." ;;
    chromium) echo "Put it on PATH, or set CHROMIUM to the path of Chrome or Chromium." ;;
    cc) echo "Install gcc, which the race detector needs, or do without the race detector: RACE=0" ;;
    promtool) echo "It comes with Prometheus. Put it on PATH or in $bin." ;;
    buf) echo "Put version $BUF on PATH, or install micromamba and try again." ;;
    golangci-lint) echo "Put version $GOLANGCI_LINT on PATH, or install micromamba and try again." ;;
    *) echo "Put it on PATH or in $bin, or install micromamba and try again." ;;
  esac
}

for program; do
  usable "$program" && continue
  echo "Obtaining $program" >&2
  if obtain; then
    hash -r
    usable "$program" && continue
    rm -f "$bin/$program" # It is too old, and would hide a newer one on PATH.
  fi
  echo "Could not obtain $program. $(advice)" >&2
  exit 1
done
