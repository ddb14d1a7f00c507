# run, build, test, demo, bench, sim and chaos need only Go. docs/contributing.md says what the others need.

GO := CGO_ENABLED=0 go
COMPOSE := docker compose --file deploy/compose.yaml

.PHONY: help run build test test-unit demo bench sim chaos fuzz interop generate check-generated
.PHONY: lint lint-go lint-proto lint-js lint-python tool-versions image cluster cluster-down test-compose dist test-dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile

run: build ## Start one node on 127.0.0.1:8080; ARGS adds flags
	bin/perdure serve $(ARGS)

build: ## Write bin/perdure, a static binary
	$(GO) build -o bin/perdure ./node/cmd/perdure

test: ## Run the Go tests; RACE=-race adds the race detector, which needs a C compiler
	CGO_ENABLED=$(if $(RACE),1,0) go test -timeout 20m $(RACE) $(ARGS) ./...

test-unit: ## Run only the tests that start no process
	$(GO) test $(ARGS) ./actors/... ./cluster/... ./rpc/... ./node/cmd/... ./node/keyfile ./node/release ./bench/sim ./bench/workload ./bench/chaos

demo: ## Run a few orchestrations on a scratch node
	$(GO) run ./bench/demo $(ARGS)

bench: bin/peers ## Measure throughput, latency and server CPU, beside other servers; ARGS=-h lists the scenarios
	$(GO) run ./bench/load $(ARGS)

# Restate comes from npm, where there is one. DBOS is raced if `postgres` is on the PATH.
bin/peers: $(wildcard bench/peers/*.go bench/workload/drive/*.go bench/peers/go.mod bench/peers/package.json)
	cd bench/peers && $(GO) build -o ../../$@ . && if command -v npm >/dev/null; then npm install --no-package-lock --ignore-scripts; fi

sim: ## Simulate clusters under seeded faults, in one process; ARGS='-seeds 10000' runs more than 1,000
	$(GO) run ./bench/sim $(ARGS)

chaos: ## Run clusters through seeded faults and check the guarantees (Linux)
	$(GO) run ./bench/chaos $(ARGS)

FUZZTIME ?= 10m

fuzz: ## Run each fuzz target whose name has FUZZ in it, for FUZZTIME
	@git grep -oE '^func Fuzz\w*$(FUZZ)\w*' | while IFS=': ' read -r file _ name; do \
		echo "$$name in $${file%/*}"; $(GO) test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "./$${file%/*}" || exit; \
	done

NODE_MODULES := bench/interop/node_modules/.package-lock.json

$(NODE_MODULES): bench/interop/package-lock.json
	cd bench/interop && npm ci --ignore-scripts

VENV := bin/interop/python

$(VENV)/installed: bench/interop/python/requirements.txt
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --no-deps --requirement $<
	touch $@

JAVA := bin/interop/java

$(JAVA)/lib: bench/interop/java/pom.xml
	rm -rf $@ $@.new
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$@.new"
	mv $@.new $@

$(JAVA)/compiled: $(JAVA)/lib $(wildcard bench/interop/java/*.java)
	rm -rf $(JAVA)/classes
	javac -Xlint:all -Werror -cp '$(JAVA)/lib/*' -d $(JAVA)/classes bench/interop/java/*.java
	touch $@

interop: build $(NODE_MODULES) $(VENV)/installed $(JAVA)/compiled ## Test the binary with the official SDKs, and the dashboard in Chromium
	cd bench/interop && npm test

# Tools are pinned here and not in go.mod, so that their dependencies cannot move the server's.
# Each is built on first use into a folder named for its version.
BUF_VERSION := 1.66.0
GOLANGCI_LINT_VERSION := 2.12.2
BUF ?= bin/tools/buf-$(BUF_VERSION)/buf
GOLANGCI_LINT ?= bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

bin/tools/buf-%/buf:
	GOBIN="$(CURDIR)/$(@D)" $(GO) install github.com/bufbuild/buf/cmd/buf@v$*

bin/tools/golangci-lint-%/golangci-lint:
	GOBIN="$(CURDIR)/$(@D)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*

tool-versions:
	@echo buf=$(BUF_VERSION) golangci-lint=$(GOLANGCI_LINT_VERSION)

# The generators come from go.mod, so that they match the runtime libraries that their output calls.
PLUGINS := bin/tools/protoc-gen-go bin/tools/protoc-gen-connect-go
GENERATE = PATH="$(CURDIR)/bin/tools:$$PATH" $(BUF) generate --template proto/buf.gen.yaml

bin/tools/protoc-gen-go: go.mod
	$(GO) build -o $@ google.golang.org/protobuf/cmd/protoc-gen-go

bin/tools/protoc-gen-connect-go: go.mod
	$(GO) build -o $@ connectrpc.com/connect/cmd/protoc-gen-connect-go

DASHBOARD_TYPES := rpc/dashboard/api.d.ts

generate: $(BUF) $(PLUGINS) ## Regenerate the Go code under proto/, and the dashboard's types
	$(GENERATE)
	$(GO) run ./rpc/dashboard/gentypes >bin/api.d.ts
	mv bin/api.d.ts $(DASHBOARD_TYPES)

check-generated: $(BUF) $(PLUGINS)
	rm -rf bin/generated
	$(GENERATE) --output bin/generated
	@diff -r -x '*.proto' -x '*.yaml' -x doc.go proto bin/generated/proto; status=$$?; rm -rf bin/generated; \
		[ $$status = 0 ] || { echo 'The generated code is out of date: run make generate.'; exit 1; }
	@$(GO) run ./rpc/dashboard/gentypes | diff $(DASHBOARD_TYPES) - \
		|| { echo "The dashboard's types are out of date: run make generate."; exit 1; }

lint: lint-proto check-generated lint-js lint-python lint-go ## Run every linter, and check that generated code is current

# The linter's cache names files by their paths, so one that two checkouts share reports on the wrong files.
lint-go: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/lint-cache
lint-go: $(GOLANGCI_LINT)
	$(GO) vet ./...
	$(GO) vet -tags chaos ./cluster/sabotage
	CGO_ENABLED=0 $(GOLANGCI_LINT) run ./...
	cd bench/peers && CGO_ENABLED=0 $(abspath $(GOLANGCI_LINT)) run .
	@# No linter can forbid a statement.
	@! grep -rnE --include='*.go' --exclude='*_test.go' '(^|[{;])[[:space:]]*go [[:alpha:]_(]' actors cluster/dispatch/pool \
		|| { echo 'A pure package starts no goroutine.'; exit 1; }

lint-proto: $(BUF)
	$(BUF) lint

lint-js: $(NODE_MODULES)
	bench/interop/node_modules/.bin/eslint --config bench/interop/eslint.config.js --max-warnings 0 .
	bench/interop/node_modules/.bin/tsc --project rpc/dashboard
	bench/interop/node_modules/.bin/tsc --project bench/interop/tutorial

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff check bench/interop/python
	$(VENV)/bin/ruff format --check bench/interop/python
	cd bench/interop/python && $(CURDIR)/$(VENV)/bin/mypy

# The image wraps a binary built here, so it needs no base image and no network.
image: ## Build the container image perdure:local
	GOOS=linux $(GO) build -o bin/image/perdure ./node/cmd/perdure
	chmod 755 bin/image/perdure
	mkdir -p bin/image/empty
	docker build --quiet --tag perdure:local --file deploy/Dockerfile bin/image

# The containers' user must be able to read the file, so it is the folder that keeps this machine's other users out.
deploy/secrets/cluster.key: | image
	mkdir -p -m 700 $(@D)
	docker run --rm --network none perdure:local keygen >$@.new
	chmod 644 $@.new
	mv $@.new $@

cluster: image deploy/secrets/cluster.key ## Start three nodes with Docker Compose, on 127.0.0.1:8080 to 8082
	$(COMPOSE) up --detach --wait
	@$(COMPOSE) ps --format 'table {{.Service}}\t{{.Status}}\t{{.Ports}}'

cluster-down: ## Stop them and keep their data; ARGS=--volumes deletes it
	$(COMPOSE) down $(ARGS)

test-compose: ## Run orchestrations on a Compose cluster of its own while killing its containers
	$(GO) run ./bench/compose

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

dist: ## Write an archive for each of PLATFORMS, and their checksums, to dist/
	deploy/dist.sh $(PLATFORMS)

test-dist: dist ## Run the archive's binary, and one from go install, outside the checkout
	bench/release/test.sh
