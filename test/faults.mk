# Faults on the real binaries, real files and real networks. See docs/cluster.md.

FAULT_PACKAGES = $(sort $(dir $(shell grep -rlE '^//go:build .*\bfaults\b' --include '*_test.go' .)))
FAULT_TEST = go test $(TAGS),faults -count=1 -exec "$(CURDIR)/test/faults/isolated"
SOAK ?= 1h
SEED ?= 0

.PHONY: test-faults soak-faults bench-faults fault-packages

test-faults: fault-packages
	$(FAULT_TEST) $(FAULT_FLAGS) $(FAULT_PACKAGES)

soak-faults: fault-packages
	$(FAULT_TEST) -v -timeout 0 -run RandomFaults ./test/faults/network -soak $(SOAK) -seed $(SEED)

bench-faults: fault-packages
	$(FAULT_TEST) -run '^$$' -bench . -benchtime 10x ./test/faults/network

fault-packages:
	test/faults/install-packages
