# The store and `muster run` against real PyTorch. See docs/process-groups.md.

TORCHES := 2.10 newest
# The interpreters to test. Name your own to try another torch.
TORCH_PYTHONS ?= $(TORCHES:%=$(TOOLS)/torch-%/bin/python)
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0

.PHONY: test-torch install-torch lint-python

test-torch: build install-torch lint-python
	TORCH_PYTHONS="$(TORCH_PYTHONS)" go test $(TAGS),torch -race -count=1 -v -exec "$(CURDIR)/test/torch/hosts" ./test/torch

install-torch:
	test/torch/install-packages
	for version in $(TORCHES); do test/torch/install "$(TOOLS)/torch-$$version" $$version || exit; done

# It is here and not in lint because the type checker reads torch.
lint-python: install-torch
	test -x "$(TOOLS)/python/bin/pip" || python3 -m venv "$(TOOLS)/python"
	"$(TOOLS)/python/bin/pip" install --quiet $(PYTHON_LINTERS)
	"$(TOOLS)/python/bin/ruff" check .
	"$(TOOLS)/python/bin/ruff" format --check --quiet --exclude '*.md' .
	"$(TOOLS)/python/bin/mypy" --strict --cache-dir "$(TOOLS)/mypy-cache" --python-executable "$(TOOLS)/torch-newest/bin/python" examples/ddp/train.py
