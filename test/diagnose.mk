# `muster doctor` and `muster probe` on hosts with a slow link and blocked ports. See docs/diagnosing.md.

.PHONY: test-diagnose

test-diagnose: build fault-packages
	test/isolated test/diagnose/hosts bin
