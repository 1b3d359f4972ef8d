# Package weights against Gloo's broadcast. ARGS takes flags and parts: see `go doc ./bench/weights`.

.PHONY: bench-weights

bench-weights: $(TOOLS)/torch-2.10/installed
	go run $(TAGS) -exec "$(CURDIR)/bench/weights/hosts" ./bench/weights -python "$(<D)/bin/python" $(ARGS)
