# The checks of device paths, and the test doubles that stand in for a GPU. See test/gpu/README.md.

DOUBLES := .tools/doubles
CUDA_HEADER := .tools/cuda-12.9/cuda.h
DOUBLE_CC = $(CC) -O2 -g -Wall -Wextra -Werror -pthread -isystem $(dir $(CUDA_HEADER))
CUDA_DOUBLE := $(filter-out %/nvml.c,$(wildcard test/gpu/doubles/*.c))

.PHONY: cuda-double

cuda-double: $(DOUBLES)/libcuda.so.1

$(CUDA_HEADER):
	test/gpu/install-header $@

# The library is moved into place, since a running test may have the old one mapped.
$(DOUBLES)/libcuda.so.1: $(CUDA_DOUBLE) $(wildcard test/gpu/doubles/*.h) test/gpu/abi_check.c transport/cuda/internal/driver/abi.h $(CUDA_HEADER)
	$(DOUBLE_CC) -fsyntax-only test/gpu/abi_check.c
	@mkdir -p $(@D)
	$(DOUBLE_CC) -shared -fPIC -fvisibility=hidden -Wl,-soname,$(@F) -o $@.$$$$ $(CUDA_DOUBLE) && mv $@.$$$$ $@
