# The metrics and deploy/monitoring, against a real Prometheus. See docs/metrics.md.

.PHONY: test-metrics

test-metrics: $(TOOLS)/prometheus/promtool
	PATH="$(<D):$$PATH" $(GO_TEST) $(TAGS),prometheus -run Prometheus ./cmd/internal/e2e

$(TOOLS)/prometheus/promtool:
	test/metrics/install "$(@D)"
