# transport/nccl against the real library, and on a test double of it. See test/nccl/README.md.

# The version that torch 2.11 brings.
NCCL_VERSION := 2.28.9
REAL_NCCL := .tools/nccl-$(NCCL_VERSION)
NCCL_CC = $(DOUBLE_CC) -isystem $(REAL_NCCL) -isystem test/nccl/include

.PHONY: test-nccl test-nccl-double nccl-double

# Tests with the tag double make sense only here, and stay out of gpu-check.
test-nccl: test-nccl-double $(DOUBLES)/libnvidia-ml.so.1
	test/nccl/run-real $(REAL_NCCL) $(NCCL_VERSION) $(NCCL_CC)
	suites=$$(test/gpu/suites gpu,nccl,double=gpu) && [ -n "$$suites" ] && \
	$(ON_DOUBLES) GORACE="$(RACE_OPTIONS) $$GORACE" $(GO_TEST) $(TAGS),gpu,nccl,double -race \
		-run "^($$(echo "$$suites" | cut -d' ' -f3- | xargs | tr ' ' '|'))\$$" $$(echo "$$suites" | cut -d' ' -f2 | sed 's|^|./|')

test-nccl-double: $(DOUBLES)/libnccl.so.2
	@mkdir -p bin
	$(NCCL_CC) -o bin/nccl-abi.test test/nccl/abi_check.c
	$(NCCL_CC) -o bin/nccl-strictness.test test/nccl/strictness_test.c $< $(DOUBLES)/libcuda.so.1
	bin/nccl-abi.test
	$(ON_DOUBLES) bin/nccl-strictness.test

nccl-double: $(DOUBLES)/libnccl.so.2

$(REAL_NCCL)/nccl.h:
	test/nccl/install $(@D) $(NCCL_VERSION)

$(DOUBLES)/libnccl.so.2: $(wildcard test/nccl/double/*) $(REAL_NCCL)/nccl.h $(DOUBLES)/libcuda.so.1
	$(NCCL_CC) -shared -fPIC -fvisibility=hidden -Wl,-soname,$(@F),-rpath,'$$ORIGIN' -o $@.$$$$ $(filter %.c %.so.1,$^) -lm && mv $@.$$$$ $@
