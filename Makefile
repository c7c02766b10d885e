# make            the three programs, in bin/
# sudo make demo  a three-node lab with examples/ on it
# sudo make test  unit and end-to-end tests
# make package    packages for every platform, in dist/; PLATFORMS=linux/amd64 for one, VERSION=1.2.3 to stamp another
# sudo make install   the programs and their systemd units, in /usr/local or PREFIX
# make lint       golangci-lint, go vet and shellcheck
# make generate   the generated code; make check-generated fails if it is out of date
# test/long.mk has the proofs that take too long for CI
# sudo make bench, sudo make compare   speed and behaviour against real Kubernetes

# sudo resets PATH, so look for Go where it is usually put, and where the invoking user has it.
GO := $(firstword $(shell command -v go) $(wildcard /usr/local/go/bin/go /snap/bin/go) \
	$(if $(SUDO_USER),$(shell sudo -u '$(SUDO_USER)' -i bash -ic 'command -v go' 2>/dev/null </dev/null | grep '^/.*/go$$')))
NO_GO := Go is not installed, or not found: try sudo env "PATH=$$PATH" make $(MAKECMDGOALS)
ifeq ($(GO)$(filter install,$(MAKECMDGOALS)),)
$(error $(NO_GO))
endif
export PATH := $(CURDIR)/bin:$(CURDIR)/.tools/bin:$(if $(GO),$(dir $(GO)):)$(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0
# Git refuses a clone that belongs to another user, as it does under sudo.
export GOFLAGS := $(if $(GO),$(shell $(GO) env GOFLAGS)) -buildvcs=false

STAMP := $(if $(filter command,$(origin VERSION)),-version '$(VERSION)')

# What root builds in a user's clone stays the user's.
GIVE_BACK := $(if $(SUDO_UID),chown -hR --reference=. $$(ls -d bin dist .tools 2>/dev/null),true)

.PHONY: build package install images root demo test lint generate check-generated bench compare clean
.NOTPARALLEL:

build:
	$(GO) run ./packaging -build-only $(STAMP)
	@$(GIVE_BACK)

package:
	$(GO) run ./packaging $(STAMP) $(if $(DIST),-dist '$(DIST)') $(PLATFORMS)
	@$(GIVE_BACK)

# Without Go, it installs what is in bin/.
install: $(if $(GO),build)
	@[ -x bin/coracle ] || { echo '$(NO_GO)' >&2; exit 1; }
	@[ -n '$(DESTDIR)$(PREFIX)' ] || scripts/install.sh lab
	@packaging/install.sh bin

images: .tools/images.tar

# It is large, and in no image: the scripts that run it copy it to their node.
.tools/extensions: $(wildcard test/extensions/*.go)
	$(GO) build -o .tools/ -ldflags='-s -w' ./test/extensions
	@$(GIVE_BACK)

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
	@$(MAKE) --no-print-directory build images .tools/extensions
	$(GO) test $$($(GO) list ./... | grep -v '/test/e2e$$')
	$(GO) test -count=1 -timeout=30m ./test/e2e

# The linter's cache holds paths, so one that clones shared would report another clone's files.
lint:
	@scripts/install.sh lint
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run
	$(GO) vet ./...
	shellcheck .ci/run packaging/debian/p*rm $$(find . -name '*.sh' -not -path './.*')

generate:
	@scripts/install.sh generate
	cd proto && buf generate
	$(GO) generate ./...

SOURCES = find . -type f -not -path './.*' -not -path './bin/*' -not -path './dist/*' -exec sha256sum {} + | sort -k2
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

include test/long.mk test/prometheus.mk

clean:
	rm -rf bin dist .tools
