# `make help` lists the targets; docs/contributing.md explains them.

MODULE   := github.com/holdfast-im/holdfast
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS   = -s -w -X $(MODULE)/internal/version.version=$(VERSION)
TAG      ?= dev
IMAGES   ?= holdfast holdfast-operator

# test/system is named first because it takes longest. It then runs beside the packages that mostly wait.
PACKAGES ?= ./test/system ./...

# RACE is 1 to test with the race detector. That needs a C compiler, so the default is whether this machine has one.
RACE ?= $(shell $$(go env CC) -E -include stdlib.h -x c /dev/null >/dev/null 2>&1 && echo 1 || echo 0)

# Everything is compiled without cgo, except under the race detector. Add no third set of compiler flags: each set is
# a separate build of every dependency, which takes minutes.
export CGO_ENABLED := 0
export PATH := $(CURDIR)/bin:$(PATH)
MAKEFLAGS += --no-print-directory

# Maven's runs are too short to gain from the JVM's optimising compiler, which costs processor time.
export MAVEN_OPTS += -XX:TieredStopAtLevel=1 -XX:+UseSerialGC

# RELEASE is the directory of the last release's source, which is unpacked when a recipe needs it.
RELEASE = $(or $(shell hack/release.sh),$(error cannot compare with the last release))

# HOST_GO builds and runs the tools for this machine, whatever GOOS and GOARCH say about the images.
HOST_GO := env -u GOOS -u GOARCH go -C hack/tools

GENERATORS := $(addprefix bin/,protoc-gen-go protoc-gen-go-grpc protoc-gen-go-vtproto protoc-gen-connect-go \
	protoc-gen-openapiv2 controller-gen)

.PHONY: help run build holdfast test test-all programs test-kube test-pgbouncer test-proxies test-sdk test-js test-java test-clients test-tools \
	test-client-faults breaking sdks released-sdks autobahn chaos bench e2e generate drift lint vet images push clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

run: holdfast ## Start a development server; needs only Go (ARGS: more flags)
	bin/holdfast dev $(ARGS)

holdfast:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/holdfast

build: ## Build holdfast and holdfast-operator into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

clean: ## Delete bin/ and dist/
	rm -rf bin dist

# ---- Tests ----

# -count=1 turns off the test cache, which knows nothing of the binaries that tests start. -vet=off leaves vetting to
# `make lint`, which does it once for all suites.
TEST_FLAGS := -count=1 -vet=off -timeout 20m

# JOBS is how many packages are tested at once. It exceeds the cores, since most tests wait for timers and processes.
JOBS ?= $(shell echo $$(($$(nproc 2>/dev/null || echo 2) + 2)))

# GORACE turns off the second that a program with the race detector would sleep before it exits.
GO_TEST = $(if $(filter 1,$(RACE)),CGO_ENABLED=1 GORACE="atexit_sleep_ms=0 $$GORACE" go test -race,go test) \
	$(TEST_FLAGS) -p $(JOBS)

FIRST_TIER_PROGRAMS := redis-server valkey-server redis-cli postgres
KUBE_PROGRAMS       := etcd kube-apiserver kubectl helm promtool

test: ## Run the tests that need only Go; obtains Redis and PostgreSQL without root (PACKAGES, ARGS, RACE)
	hack/obtain.sh $(FIRST_TIER_PROGRAMS)
	$(if $(filter 1,$(RACE)),,@echo 'Testing without the race detector: RACE is 0, or there is no C compiler.')
	$(GO_TEST) $(ARGS) $(PACKAGES)

# TWO_AT_ONCE has make run two suites at a time, and print the output of each in one piece when it ends.
TWO_AT_ONCE := --jobs=2 --keep-going --output-sync=recurse

# The lab leaves about one core idle, so it takes one job slot while other suites take turns in the second. The
# clients' tests come afterwards and one at a time, because they time their faults.
test-all: test programs ## Run all tests: also the SDKs, the browser, the API server and the lab; needs root
	$(MAKE) $(TWO_AT_ONCE) $(addprefix timed-,e2e test-js test-java test-kube test-pgbouncer test-proxies test-tools breaking)
	$(MAKE) timed-test-clients timed-test-client-faults

# `make breaking` reads what these two write.
timed-breaking: timed-test-js timed-test-java

# timed-TARGET makes TARGET between a heading and its duration.
timed-%:
	@echo '==> make $*'; started=$$(date +%s); \
		$(MAKE) $* && printf '\n==> make $* took %d s\n' $$(($$(date +%s) - started))

# test-all obtains its programs beforehand, since suites that run side by side would contend for the package managers.
programs:
	hack/obtain.sh $(FIRST_TIER_PROGRAMS) $(KUBE_PROGRAMS) pgbouncer nginx haproxy buf node java mvn chromium openssl curl websockets
	hack/e2e.sh --install

# The tests with the build tag kube are picked by name, so that the others in their packages do not run a second time.
KUBE_FILES = $(shell git grep --untracked -l '^//go:build .*\<kube\>' -- '*_test.go')
KUBE_TESTS = $(shell sed -n 's/^func \(Test[[:alnum:]_]*\).*/\1/p' $(KUBE_FILES) | paste -sd '|' -)

test-kube: ## Test the operator against an API server, and the chart and alerts with their tools (ARGS, RACE)
	hack/obtain.sh $(KUBE_PROGRAMS)
	$(GO_TEST) -parallel $(JOBS) -tags kube -run '^($(KUBE_TESTS))$$' $(ARGS) $(addprefix ./,$(sort $(dir $(KUBE_FILES))))

test-pgbouncer: ## Test the archive through PgBouncer (ARGS, RACE)
	hack/obtain.sh redis-server postgres pgbouncer
	$(GO_TEST) -tags pgbouncer -run PgBouncer $(ARGS) ./test/system

test-proxies: ## Test the configurations in examples/proxies with nginx and HAProxy (ARGS, RACE)
	hack/obtain.sh redis-server nginx haproxy
	$(GO_TEST) -tags proxies -run Proxies $(ARGS) ./test/system

test-sdk: test-js test-java ## Lint and test the JavaScript and Java clients; run all three through a cutting proxy
	$(MAKE) test-clients test-client-faults

test-js: ## Lint and test the JavaScript client, in Node and Chromium
	$(MAKE) -C sdk/js test

MVN       := env mvn --batch-mode --no-transfer-progress
BUILD_JAR := $(MVN) --quiet -DskipTests -Dcheckstyle.skip package --file

# JAR_STAMP is a file beside the jar with the time of its last build. It spares later targets a run of Maven.
JAR_STAMP := sdk/java/target/.built

# Maven installs the jar, as the Java quick start does, for test/sdk to use from another project.
test-java: holdfast ## Lint and test the Java client
	hack/obtain.sh java mvn
	$(MVN) --file sdk/java install
	@touch $(JAR_STAMP)

# test-clients runs the three clients against real servers. It needs the jar that test-java has installed.
test-clients: sdks released-sdks
	hack/obtain.sh redis-server chromium openssl websockets
	go test $(TEST_FLAGS) -tags sdk -v ./test/sdk

# test-client-faults is the first tier's fault test with all three clients in it.
test-client-faults: sdks
	hack/obtain.sh redis-server postgres
	go test $(TEST_FLAGS) ./test/chaos -run GuaranteesHold -chaos.redis sentinel -chaos.sdks go,js,java

test-tools: ## Test the programs in hack/tools
	$(HOST_GO) test -vet=off ./...

# Flags and metrics are compared in test/compat, as that takes running programs.
breaking: sdks released-sdks ## Fail if the .proto files, the CRD, or a Go, TypeScript or Java name breaks the last release's users
	hack/obtain.sh buf
	env buf breaking --against '$(RELEASE)'
	$(HOST_GO) run ./breaking '$(RELEASE)' '$(CURDIR)'
	cd sdk/js && node --import tsx --test --test-reporter=spec test/compat/*.test.ts
	$(MVN) --file test/compat/java \
		-Dreleased.jar="$$(echo '$(RELEASE)'/sdk/java/target/*.jar)" -Dtoday.jar="$$(echo '$(CURDIR)'/sdk/java/target/*.jar)"

# sdks and released-sdks build the JavaScript and Java clients, today's and the last release's, if they are out of date.
sdks: $(JAR_STAMP)
	$(MAKE) -C sdk/js build

# The directories are prerequisites too, so that deleting a file counts as a change.
$(JAR_STAMP): sdk/java/pom.xml $(shell find sdk/java/src sdk/java/examples api/proto)
	hack/obtain.sh java mvn
	$(BUILD_JAR) sdk/java
	@touch $@

released-sdks:
	hack/obtain.sh node java mvn
	$(MAKE) -C '$(RELEASE)/sdk/js' build
	cd '$(RELEASE)' && { test -e $(JAR_STAMP) || { $(BUILD_JAR) sdk/java && touch $(JAR_STAMP); }; }

autobahn: ## Run the Autobahn suite's framing cases over ws and wss; it needs Python 2
	hack/obtain.sh wstest
	go test $(TEST_FLAGS) -tags autobahn -run Autobahn -v ./gateway

chaos: DURATION ?= 30m
chaos: SEED ?= 1
chaos: RATE ?= 800
chaos: REDIS ?= single,sentinel,cluster,archive
chaos: sdks ## Run the fault test at length (DURATION, SEED, RATE in messages a second, REDIS)
	hack/obtain.sh redis-server postgres
	go test -count=1 -vet=off -v -timeout 0 -parallel 3 ./test/chaos -chaos.sdks go,js,java -chaos.duration $(DURATION) -chaos.seed $(SEED) -chaos.rate $(RATE) \
		-chaos.redis $(REDIS)

e2e: bin/mkimage ## Test on real nodes: a local lab, or CLUSTER=current REGISTRY=... (ARGS)
	hack/e2e.sh $(ARGS)

bench: ## Measure Holdfast, beside Centrifugo if PEER is the path to its binary, and beside the commit BASE (ARGS)
	hack/obtain.sh redis-server postgres
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/holdfast ./test/bench
	$(if $(BASE),source=$$(hack/release.sh '$(BASE)') && go build -C "$$source" -buildvcs=false \
		-ldflags "-s -w -X $(MODULE)/internal/version.version=$${source##*/}" -o '$(CURDIR)/bin/holdfast-base' ./cmd/holdfast)
	bin/bench $(if $(PEER),--peer '$(PEER)') $(if $(BASE),--base bin/holdfast-base) $(ARGS)

# ---- Generated files and linters ----

generate: $(GENERATORS) ## Regenerate protobuf code, the OpenAPI file, the CRD, RBAC and their copies in the chart
	hack/obtain.sh buf
	env buf generate
	$(HOST_GO) run ./openapi '$(CURDIR)/bin/openapi/holdfast/backend/v1/backend.swagger.json' '$(CURDIR)/api/backend/openapi.json'
	bin/controller-gen object crd rbac:roleName=holdfast-operator paths=./api/v1alpha1/... paths=./controllers/... \
		output:crd:dir=config/crd/bases output:rbac:dir=config/rbac
	cp config/crd/bases/holdfast.im_imclusters.yaml charts/holdfast-operator/files/crd.yaml
	cp config/rbac/role.yaml charts/holdfast-operator/files/role.yaml

drift: $(GENERATORS) ## Fail if generated files or go.mod are out of date
	hack/drift.sh $(MAKE) generate
	go mod tidy -diff
	go -C hack/tools mod tidy -diff

# selene reads the Lua scripts as Redis gets them, with their libraries, so a test first writes them out.
lint: ## Run golangci-lint, buf's checks, and selene on the Lua
	hack/obtain.sh buf golangci-lint selene
	env buf lint
	env buf format --diff --exit-code
	golangci-lint run --allow-serial-runners
	cd hack/tools && golangci-lint run --allow-serial-runners
	rm -rf bin/lua && mkdir -p bin/lua
	go test $(TEST_FLAGS) ./stateserver/internal/storetest -run TestEveryLuaFileIsInAScript -write-scripts '$(CURDIR)/bin/lua'
	env selene --quiet --config stateserver/selene.toml bin/lua

vet: ## Run go vet alone, also on tests behind build tags; lint includes it
	go vet -tags autobahn,e2e,kube,pgbouncer,proxies,sdk ./...
	go -C hack/tools vet ./...

# ---- Images ----

images: $(IMAGES:%=image-%) ## Write image tarballs to dist/, without Docker (TAG, GOARCH, REGISTRY)

push: $(IMAGES:%=push-%) ## Push images to REGISTRY, without Docker (TAG, GOARCH)

image-%: bin/mkimage binary-%
	bin/mkimage -o dist/$*.tar dist/$* $(if $(REGISTRY),$(REGISTRY)/)$*:$(TAG)

push-%: bin/mkimage binary-%
	$(if $(REGISTRY),,$(error say where to push, as in: make push REGISTRY=registry.example.com/team))
	bin/mkimage -push dist/$* $(REGISTRY)/$*:$(TAG)

binary-%:
	GOOS=linux go build -ldflags '$(LDFLAGS)' -o dist/$* ./$(firstword $(wildcard cmd/$* examples/$*) cmd/$*)

# ---- Tools ----

# One command builds all the generators, so the others only wait for this one.
bin/controller-gen: hack/tools/go.mod
	$(HOST_GO) build -o $(CURDIR)/bin/ tool
	@touch $(GENERATORS)

$(filter-out bin/controller-gen,$(GENERATORS)): | bin/controller-gen

bin/mkimage: hack/tools/go.mod $(wildcard hack/tools/mkimage/*.go)
	$(HOST_GO) build -o $(CURDIR)/$@ ./mkimage
	@touch $@
