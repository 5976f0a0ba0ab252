# `make test` checks everything; `make generate` rewrites the two generated files.

ROOT      := $(abspath ../..)
BUNDLE    := $(ROOT)/cmd/holdfast/internal/demo/static/app.js
INSTALLED := node_modules/.package-lock.json
PAGE      := $(wildcard $(addprefix $(ROOT)/cmd/holdfast/internal/demo/static/,*.html *.css))
BANNER    := // Generated from sdk/js/demo by make -C sdk/js generate. DO NOT EDIT. \
	Includes @bufbuild/protobuf, (c) Buf Technologies, Inc. and Google Inc., under Apache-2.0 AND BSD-3-Clause; \
	and React, (c) Meta Platforms, Inc. and affiliates, under MIT.

export CGO_ENABLED := 0
export PATH := $(ROOT)/bin:$(PATH)

# Programs are run through env, since not every make looks for them in the PATH that it exports.
NPX := env npx --no --
bundle = $(NPX) esbuild demo/main.tsx --bundle --minify --line-limit=200 --format=esm --target=es2022 \
	--log-level=warning --banner:js='$(BANNER)'

# The tests often wait for timers. On two cores, Node would by default run only one file at a time.
NODE_TEST := env node --import tsx --test --test-reporter=spec --test-concurrency=2

.PHONY: test build generate drift lint format unit system screenshot rig pack clean

test: drift lint unit system

$(INSTALLED): package-lock.json
	$(ROOT)/hack/obtain.sh node
	env npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

build: dist/index.js

dist/index.js: $(INSTALLED) tsconfig.json tsconfig.build.json $(shell find src -name '*.ts')
	rm -rf dist
	$(NPX) tsc -p tsconfig.build.json || { rm -rf dist; false; }

generate: $(INSTALLED)
	$(NPX) buf generate
	$(MAKE) --no-print-directory build
	$(bundle) --outfile=$(BUNDLE)

drift: build
	@out=$$(mktemp -d) && trap 'rm -rf "$$out"' EXIT && \
	$(NPX) buf generate --output "$$out" && $(bundle) --outfile="$$out/app.js" && \
	diff -rq "$$out/src/gen" src/gen && diff -q "$$out/app.js" $(BUNDLE) || \
	{ echo "Generated files are out of date. Run: make -C sdk/js generate" >&2; false; }
	@! grep -q '"resolved"' package-lock.json || { echo "package-lock.json names a registry" >&2; false; }

lint: build
	$(NPX) tsc
	$(NPX) eslint --max-warnings 0
	$(NPX) prettier --config package.json --log-level warn --check . $(PAGE)

format: $(INSTALLED)
	$(NPX) prettier --config package.json --log-level warn --write . $(PAGE)

# unit tests the client against a scripted server.
unit: build
	$(NODE_TEST) test/*.test.ts

# system tests against `holdfast dev`: the pages, tabs, hooks and IndexedDB in Chromium, and the package in other projects.
system: rig
	$(NODE_TEST) test/system/*.test.ts

screenshot: rig
	env node --import tsx demo/screenshot.ts $(ROOT)/docs/images

rig: build
	$(ROOT)/hack/obtain.sh chromium redis-server redis-cli openssl curl
	go -C $(ROOT) build -o $(CURDIR)/build/holdfast ./cmd/holdfast

pack: $(INSTALLED)
	env npm pack

clean:
	rm -rf build dist node_modules *.tgz
