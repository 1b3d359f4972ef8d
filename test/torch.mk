# The store, `muster run` and the SGLang adapters against real PyTorch. See docs/process-groups.md and docs/sglang.md.

LINT_PYTHON := $(TOOLS)/python-linters
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0
# Ruff reads all Python, and mypy what is not a test.
TYPED_PYTHON = $(shell find * -name '*.py' -not -path 'test/*' -not -path 'python/tests/*' -not -path '$(DEMO)/*' -not -path 'bin/*' -not -name 'test_*' -not -name '*_test.py')

.PHONY: test-torch lint-python
.PRECIOUS: $(TOOLS)/torch-%/installed

# Two at a time, so that one torch is tested while the other is still downloaded.
test-torch:
	$(MAKE) --jobs 2 --output-sync=target test-torch-newest test-torch-2.10 lint-python

TORCH_TEST = TORCH_PYTHON="$(TOOLS)/torch-$*/bin/python" $(GO_TEST) $(TAGS),torch -race -v -exec "$(CURDIR)/test/torch/hosts"

# The nodes of the first suite must not find the doubles' GPUs.
test-torch-%: $(TOOLS)/torch-%/installed network-packages build cuda-double nccl-double
	$(TORCH_TEST) ./test/torch
	$(ON_DOUBLES) MUSTER_DOUBLE_GPUS=4 $(TORCH_TEST) ./test/torch/sglang

$(TOOLS)/torch-%/installed:
	test/torch/install "$(@D)" $*
	touch "$@"

# It is not part of lint because the type checker reads torch.
lint-python: $(TEST_PYTHON)/installed $(DEMO_PYTHON)/installed $(LINT_PYTHON)/installed
	"$(LINT_PYTHON)/bin/ruff" check --no-cache .
	"$(LINT_PYTHON)/bin/ruff" format --no-cache --check --exclude '*.md' .
	"$(LINT_PYTHON)/bin/mypy" --strict --cache-dir "$(TOOLS)/mypy-cache" --python-executable "$(<D)/bin/python" $(TYPED_PYTHON)
	MYPYPATH=python "$(LINT_PYTHON)/bin/mypy" --strict --cache-dir "$(TOOLS)/mypy-cache" --python-executable "$(DEMO_PYTHON)/bin/python" $(DEMO)

$(LINT_PYTHON)/installed: test/torch.mk
	test/get/venv "$(@D)"
	test/get/pip "$(@D)" $(PYTHON_LINTERS)
	touch "$@"
