# Muster beside its peers. See docs/performance.md, and `go doc ./bench/peers`.

PEERS := $(TOOLS)/peers
BENCH := PYTHONPATH="$(CURDIR)/python" bench/peers/hosts bin/bench-peers -bin bin -parties bench/peers/python

.PHONY: bench test-bench bench-programs

bench: export ONLY := $(ONLY)
bench: export OUT := $(OUT)
bench: bench-programs
	@$(BENCH) -dry -only "$$ONLY" -out "$$OUT" $(ARGS)
	bench/peers/install "$(PEERS)"
	@$(BENCH) -python "$(PEERS)/python/bin/python" -peers "$(PEERS)" -only "$$ONLY" -out "$$OUT" $(ARGS)

test-bench: bench-programs $(TEST_PYTHON)/installed
	$(BENCH) -python "$(TEST_PYTHON)/bin/python" -tiny

bench-programs: build python-library network-packages
	go build $(TAGS) -o bin/bench-peers ./bench/peers
