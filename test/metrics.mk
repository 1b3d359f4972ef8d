# The metrics and deploy/monitoring, against a real Prometheus. See docs/metrics.md.

.PHONY: test-metrics

test-metrics: $(TOOLS)/prometheus/promtool
	PATH="$(<D):$$PATH" go test $(TAGS),prometheus -count=1 -run Prometheus ./cmd/internal/e2e

$(TOOLS)/prometheus/promtool:
	test/metrics/install "$(@D)"
