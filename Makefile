# make            the three programs, in bin/
# sudo make demo  a three-node lab with examples/ on it
# sudo make test  unit and end-to-end tests
# make lint       golangci-lint, go vet and shellcheck
# make generate   the generated code; make check-generated fails if it is out of date
# test/long.mk has the proofs that take too long for CI
# sudo make bench, sudo make compare   speed and behaviour against real Kubernetes

# sudo resets PATH, so look for Go where it is usually put, and where the invoking user has it.
GO := $(firstword $(shell command -v go) $(wildcard /usr/local/go/bin/go /snap/bin/go) \
	$(if $(SUDO_USER),$(shell sudo -u '$(SUDO_USER)' -i bash -ic 'command -v go' 2>/dev/null </dev/null | grep '^/.*/go$$')))
ifeq ($(GO),)
$(error Go is not installed, or not found: try sudo env "PATH=$$PATH" make $(MAKECMDGOALS))
endif
export PATH := $(CURDIR)/bin:$(CURDIR)/.tools/bin:$(dir $(GO)):$(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0
# Git refuses a clone that belongs to another user, as it does under sudo.
export GOFLAGS := $(shell $(GO) env GOFLAGS) -buildvcs=false

# The built-in kubectl reports the release of its library: v0.37.2 is kubectl 1.37.2.
KUBECTL := $(shell awk '$$1 == "k8s.io/kubectl" { print substr($$2, 4) }' go.mod)
STAMP := -X k8s.io/component-base/version
KUBECTL_STAMPS := $(STAMP).gitVersion=v1.$(KUBECTL) $(STAMP).gitMajor=1 $(STAMP).gitMinor=$(basename $(KUBECTL))

# What root builds in a user's clone stays the user's.
GIVE_BACK := $(if $(SUDO_UID),chown -hR --reference=. $$(ls -d bin .tools 2>/dev/null),true)

.PHONY: build images root demo test lint generate check-generated bench compare clean
.NOTPARALLEL:

build:
	$(GO) build -o bin/ -ldflags='-s -w' -ldflags='./cmd/coracle=-s -w $(KUBECTL_STAMPS)' ./cmd/...
	@$(GIVE_BACK)

images: .tools/images.tar

.tools/images.tar: $(wildcard test/app/*.go test/images/*.go) | .tools/programs
	$(GO) build -o .tools/ -ldflags='-s -w' ./test/app ./test/images
	.tools/images .tools/programs .tools/app $@
	@$(GIVE_BACK)

.tools/programs:
	scripts/gather-programs.sh $@

root:
	@[ "$$(id -u)" = 0 ] || { echo 'this needs root: run sudo make $(MAKECMDGOALS)' >&2; exit 1; }

demo: root
	@scripts/install.sh lab
	@$(MAKE) --no-print-directory build
	@scripts/demo.sh

# The end-to-end tests come last and alone: a starved node looks like a dead one.
test: root
	@scripts/install.sh test
	@$(MAKE) --no-print-directory build images
	$(GO) test $$($(GO) list ./... | grep -v '/test/e2e$$')
	$(GO) test -count=1 -timeout=30m ./test/e2e

# The linter's cache holds paths, so one that clones shared would report another clone's files.
lint:
	@scripts/install.sh lint
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run
	$(GO) vet ./...
	shellcheck .ci/run $$(find . -name '*.sh' -not -path './.*')

generate:
	@scripts/install.sh generate
	cd proto && buf generate
	$(GO) generate ./...

SOURCES = find . -type f -not -path './.*' -not -path './bin/*' -exec sha256sum {} + | sort -k2
check-generated:
	@mkdir -p .tools && $(SOURCES) >.tools/sources
	@$(MAKE) --no-print-directory generate
	@$(SOURCES) | diff .tools/sources - || { echo 'generated code was out of date: commit what make generate changed' >&2; exit 1; }

bench: root build images
	@scripts/install.sh peer
	$(GO) run ./test/bench $(CASES)

compare: root build images
	@scripts/install.sh peer
	@test/peer/compare.sh '$(SCRIPTS)'

include test/long.mk

clean:
	rm -rf bin .tools
