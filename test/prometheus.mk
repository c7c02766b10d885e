# Prometheus is larger than the other test images together, so only its own test imports it.

.PHONY: prometheus-image
prometheus-image: .tools/prometheus.tar

.tools/prometheus.tar: .tools/images.tar | .tools/prometheus
	.tools/images prometheus .tools/programs .tools/prometheus $@
	@$(GIVE_BACK)

.tools/prometheus:
	scripts/gather-prometheus.sh $@
