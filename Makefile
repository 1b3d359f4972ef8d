# go-nvml's C header declares functions that it then marks as deprecated.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

# gRPC's debug pages use text/template, which keeps the linker from dropping unused
# methods. Without them, each process is about 4 MiB smaller.
TAGS := -tags grpcnotrace
# Lint runs vet. Here it would go through every dependency again, for each set of flags.
GO_TEST := go test -vet=off -count=1

# The tools are installed outside this module, so that their dependencies stay out of go.mod.
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
BUF_PACKAGE := github.com/bufbuild/buf/cmd/buf@v1.66.0
GENERATORS := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12 \
	google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
TOOLS := $(CURDIR)/.tools
BUF := PATH="$(TOOLS):$$PATH" buf

LINT_DEBS := shellcheck:shellcheck

PREFIX ?= /usr/local

.PHONY: build install dist demo test lint lint-shell generate bench-placement buf generators linter downloads debian-packages

build:
	go build $(TAGS) -o bin/ ./cmd/head ./cmd/node ./cmd/muster

install: export PREFIX := $(PREFIX)
install: export DESTDIR := $(DESTDIR)
install: build
	@deploy/install "$$PREFIX"

dist: build
	@deploy/archive dist

demo: export MODEL := $(MODEL)
demo:
	go build $(TAGS) -o bin/ ./cmd/head ./cmd/node ./cmd/muster ./examples/disaggregated ./examples/demo
	@exec bin/demo -bin bin -model "$$MODEL"

# The race detector would sleep for a second at the end of each package. It would also map new pages
# for its records of each buffer above 64 KiB, and their faults cost more than clearing the old ones.
RACE_OPTIONS := atexit_sleep_ms=0 clear_shadow_mmap_threshold=67108864

# Tests of clusters mostly wait, so one more package runs than there are CPUs.
test:
	GORACE="$(RACE_OPTIONS) $$GORACE" $(GO_TEST) $(TAGS) -p $$(($$(nproc 2>/dev/null || echo 2) + 1)) -race ./...

lint: linter generators lint-shell
	"$(TOOLS)/golangci-lint" run --build-tags grpcnotrace,gpu,verbs,softroce,torch,nccl,double,libnccl,faults,prometheus,install,deploy,listflags ./...
	cd test/api && "$(TOOLS)/golangci-lint" run
	$(MAKE) lint-api
	go mod tidy -diff
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	$(BUF) lint
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(BUF) generate -o "$$fresh" && \
	for file in $$( (cd "$$fresh" && find . -name '*.pb.go'; cd "$(CURDIR)" && find . -name '*.pb.go') | sort -u); do \
		cmp "$$file" "$$fresh/$$file" || { echo "generated code is out of date: run make generate" >&2; exit 1; }; \
	done

SHELL_SCRIPTS = $(shell grep -rIlE '^.(!.*[/ ](ba)?sh| shellcheck shell=.*)$$' .ci * --exclude '*.md' --exclude '*.go' --exclude-dir bin --exclude-dir dist --exclude-dir node_modules)

lint-shell:
	test/get/debian install $(LINT_DEBS)
	shellcheck --external-sources $(SHELL_SCRIPTS)

generate: generators
	$(BUF) generate

bench-placement:
	go test ./bench/placement -run '^$$' -bench 'Nodes|Bundles|Waiting|Twelve|Hard' -benchtime 30x
	go test ./bench/placement -run '^$$' -bench Policies -benchtime 1x

linter:
	test/get/tool "$(TOOLS)" $(GOLANGCI_LINT)

buf:
	test/get/tool "$(TOOLS)" $(BUF_PACKAGE)

generators: buf
	for tool in $(GENERATORS); do GOBIN="$(TOOLS)" go install $$tool || exit; done

include test/*.mk

# What lint and the suites would each install for themselves. It changes nothing that `make test`, `demo` or `test-install` builds, so it can run beside them.
downloads: debian-packages linter generators api-tools $(TOOLS)/torch-2.10/installed $(TOOLS)/torch-newest/installed $(KUBERNETES_VALIDATE)/installed \
	$(WEB_TOOLS)/installed $(TOOLS)/prometheus/promtool $(CUDA_HEADER) $(REAL_NCCL)/nccl.h $(TEST_PYTHON)/installed $(OLDEST_PYTHON)/installed \
	$(RAY_PYTHON)/installed $(DEMO_PYTHON)/installed $(LINT_PYTHON)/installed dockerfile-check rdma-packages

# One run of apt is quicker than one for each suite.
debian-packages:
	test/get/debian install $(NETWORK_DEBS) $(FAULT_DEBS) $(INSTALL_DEBS) $(DEPLOY_DEBS) $(LINT_DEBS) $(NODE_DEBS) $(BROWSER_DEBS)
