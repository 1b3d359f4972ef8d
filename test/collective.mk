# All-reduce on the host, against Gloo. See bench/collective.

.PHONY: bench-collective

bench-collective: $(TOOLS)/torch-2.10/installed
	go run $(TAGS) -exec "$(CURDIR)/test/torch/hosts" ./bench/collective -python "$(<D)/bin/python"
