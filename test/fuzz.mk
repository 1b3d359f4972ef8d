# Every fuzz target, in turn. `make test` runs only their seeds. See docs/security.md.

FUZZTIME ?= 1m
FUZZ ?= .

.PHONY: fuzz

# A failure does not stop the other targets. Go writes its input into the package's testdata/fuzz.
# Shrinking is kept short, since Go also does it for each input that reaches new code.
fuzz:
	@targets=$$(grep -roE '^func Fuzz\w+' --include '*_test.go' --exclude-dir '.?*' . | sed 's|/[^/]*:func |:|' | grep -E '$(FUZZ)' | sort); \
	[ -n "$$targets" ] || { echo "no fuzz target matches FUZZ=$(FUZZ)" >&2; exit 1; }; \
	for target in $$targets; do \
		echo "== $$target"; \
		go test $(TAGS) "$${target%:*}" -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $(FUZZ_FLAGS) || failed="$$failed $$target"; \
	done; \
	[ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }
