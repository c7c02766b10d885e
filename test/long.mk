# Proofs that take too long for CI. Each needs root and an otherwise quiet machine.
# DURATION=5m changes how long saturation and soak run.

LONG = $(if $(DURATION),E2E_DURATION=$(DURATION)) $(GO) test -count=1 -timeout=0 ./test/e2e -long -parallel=1 -v -run

.PHONY: servers
servers: root
	$(LONG) 'Scripts/servers_(history|crash)$$'
	$(GO) test -count=1 -timeout=0 ./controlplane/store -v -run ManyUpdates -updates 1000000

.PHONY: saturation soak outages crashes witness simulate
saturation: root
	$(LONG) 'Scripts/chaos_saturation$$'
soak: root
	$(LONG) 'Scripts/chaos_soak$$'
outages: root
	$(LONG) 'Scripts/lab_outages$$'
crashes: root
	$(LONG) 'Scripts/pods_crashes$$'
witness: root
	$(LONG) TwoCopies

# docs/vagrant.md lists the steps. STEPS='limits nfs' runs only those, on the machines that are up.
.PHONY: test-vm test-kernel
test-vm: root build images
	@scripts/install.sh vm
	test/vm/run.sh $(STEPS)

test-kernel: root build images
	@scripts/install.sh vm
	test/vm/run.sh lab down

# The end-to-end tests on the other runtimes. SCRIPTS='everyday|images' picks scripts.
E2E = $(GO) test -count=1 -timeout=0 ./test/e2e $(if $(SCRIPTS),-run 'Scripts/($(SCRIPTS))$$')

.PHONY: test-containerd2 test-runc
test-containerd2: export PATH := $(CURDIR)/.tools/containerd2:$(PATH)
test-containerd2: root
	@scripts/install.sh test containerd2
	containerd --version | grep ' v\?2\.'
	$(E2E)

# A node falls back on runc when crun does not run, and a lab's hosts have the caller's PATH.
test-runc: export PATH := $(CURDIR)/.tools/no-crun:$(PATH)
test-runc: root
	@scripts/install.sh test
	mkdir -p .tools/no-crun && ln -sf /bin/false .tools/no-crun/crun
	$(E2E)

.PHONY: rollouts
rollouts: root
	$(LONG) 'Scripts/(rollout_soak|rollout_traffic|ingress_rollout)$$'
simulate:
	$(GO) test -count=1 -timeout=0 ./test/simulation -run Seeds -seeds $(or $(SEEDS),100000)

.PHONY: scale bench-dashboard
bench-dashboard: root build
	unshare --net $(GO) run ./test/scale --nodes 50 --pods-per-node 40 --inspect
scale: root build
	unshare --net $(GO) run ./test/scale --servers $(or $(SERVERS),1)

.PHONY: ingress-speed
ingress-speed: root
	@scripts/install.sh wrk
	$(LONG) 'Scripts/ingress_speed$$'
