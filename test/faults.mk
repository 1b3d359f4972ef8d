# Faults on the real binaries and real files. See docs/cluster.md.

FAULT_PACKAGES = $(sort $(dir $(shell grep -rlE '^//go:build .*\bfaults\b' --include '*_test.go' .)))

.PHONY: test-faults

test-faults:
	test/faults/install-packages
	go test $(TAGS),faults -count=1 -exec "$(CURDIR)/test/faults/isolated" $(FAULT_FLAGS) $(FAULT_PACKAGES)
