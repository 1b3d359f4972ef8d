# Faults on the real binaries, real files and real networks. See docs/cluster.md.

FAULT_PACKAGES = $(sort $(dir $(shell grep -rlE '^//go:build .*\bfaults\b' --include '*_test.go' .)))
FAULT_TEST = $(GO_TEST) $(TAGS),faults -exec "$(CURDIR)/test/isolated"
# The first are what test/isolated needs.
NETWORK_DEBS := ip:iproute2 unshare:util-linux
FAULT_DEBS := nft:nftables ethtool:ethtool perl:perl-base
SOAK ?= 1h
SEED ?= 0

.PHONY: test-faults soak-faults bench-faults fault-packages network-packages

test-faults: fault-packages
	$(FAULT_TEST) $(FAULT_FLAGS) $(FAULT_PACKAGES) $(FAULT_ARGS)

soak-faults: fault-packages
	$(FAULT_TEST) -v -timeout 0 -run RandomFaults ./test/faults/network -soak $(SOAK) -seed $(SEED)

bench-faults: fault-packages
	$(FAULT_TEST) -run '^$$' -bench . -benchtime 10x ./test/faults/network

fault-packages:
	test/get/debian install $(NETWORK_DEBS) $(FAULT_DEBS)

network-packages:
	test/get/debian install $(NETWORK_DEBS)
