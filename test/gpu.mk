# The checks of device paths, and the test doubles that stand in for a GPU. See test/gpu/README.md.

DOUBLES := .tools/doubles
CUDA_HEADER := .tools/cuda-12.9/cuda.h
DOUBLE_CC = $(CC) -O2 -g -Wall -Wextra -Werror -pthread -isystem $(dir $(CUDA_HEADER))
CUDA_DOUBLE := $(filter-out %/nvml.c,$(wildcard test/gpu/doubles/*.c))
ON_DOUBLES := LD_LIBRARY_PATH="$(CURDIR)/$(DOUBLES)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"

.PHONY: gpu-check test-gpu-doubles cuda-double test-cuda-double test-gpu-torch

gpu-check:
	test/gpu/build bin/gpu-check

# The folder runs as on the machine that it is for, with one GPU, and its rates and the race detector with two.
# test-nccl has the nccl suites, so one of their tests is enough here.
test-gpu-doubles: test-cuda-double $(DOUBLES)/libnvidia-ml.so.1 nccl-double gpu-check
	$(ON_DOUBLES) MUSTER_DOUBLE_GPUS=1 MUSTER_NCCL_LIBRARY="$(CURDIR)/$(DOUBLES)/libnccl.so.2" bin/gpu-check/run -nccl-tests TestTwoGroupsShareAGPU
	$(ON_DOUBLES) MUSTER_DOUBLE_GPUS=2 MUSTER_NCCL_LIBRARY="$(CURDIR)/$(DOUBLES)/libnccl.so.2" bin/gpu-check/run -rates-only
	test/diagnose/doubles bin/gpu-check/bin $(DOUBLES)
	grep '^gpu ' bin/gpu-check/suites/index | while read -r _ folder tests; do \
		$(ON_DOUBLES) $(GO_TEST) $(TAGS),gpu -race "./$$folder" -run "^($$(echo $$tests | tr ' ' '|'))$$|^Example" || exit; \
	done

# torch cannot run on the doubles, so its rank of the timed broadcast is tested on the CPU, as a part of test-torch.
test-torch-2.10: test-gpu-torch
test-gpu-torch: $(TOOLS)/torch-2.10/installed
	TORCH_PYTHON="$(<D)/bin/python" $(GO_TEST) $(TAGS),torch -race -run OnTheCPU ./test/gpu/check

test-cuda-double: $(DOUBLES)/libcuda.so.1
	@mkdir -p bin
	$(DOUBLE_CC) -o bin/strictness.test test/gpu/strictness_test.c $<
	$(DOUBLE_CC) -o bin/calls.test test/gpu/calls_test.c internal/cuda/internal/driver/calls.c $< -ldl
	$(ON_DOUBLES) bin/strictness.test
	$(ON_DOUBLES) bin/calls.test

cuda-double: $(DOUBLES)/libcuda.so.1

$(CUDA_HEADER):
	test/gpu/install-header $@

# The library is moved into place, since a running test may have the old one mapped.
$(DOUBLES)/libcuda.so.1: $(CUDA_DOUBLE) $(wildcard test/gpu/doubles/*.h) test/gpu/abi_check.c internal/cuda/internal/driver/abi.h $(CUDA_HEADER)
	$(DOUBLE_CC) -fsyntax-only test/gpu/abi_check.c
	@mkdir -p $(@D)
	$(DOUBLE_CC) -shared -fPIC -fvisibility=hidden -Wl,-soname,$(@F) -o $@.$$$$ $(CUDA_DOUBLE) && mv $@.$$$$ $@

# go-nvml's module carries NVIDIA's nvml.h.
$(DOUBLES)/libnvidia-ml.so.1: test/gpu/doubles/nvml.c test/gpu/doubles/machine.h go.mod
	go mod download github.com/NVIDIA/go-nvml
	@mkdir -p $(@D)
	$(DOUBLE_CC) -isystem "$$(go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml" -shared -fPIC -o $@.$$$$ $< && mv $@.$$$$ $@
