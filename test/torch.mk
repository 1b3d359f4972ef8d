# The store and `muster run` against real PyTorch. See docs/process-groups.md.

PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0

.PHONY: test-torch torch-packages lint-python
.PRECIOUS: $(TOOLS)/torch-%/installed

# Two at a time, so that one torch is tested while the other is still downloaded.
test-torch:
	$(MAKE) --jobs 2 --output-sync=target test-torch-newest test-torch-2.10 lint-python

test-torch-%: $(TOOLS)/torch-%/installed build
	TORCH_PYTHON="$(TOOLS)/torch-$*/bin/python" go test $(TAGS),torch -race -count=1 -v -exec "$(CURDIR)/test/torch/hosts" ./test/torch

$(TOOLS)/torch-%/installed: | torch-packages
	test/torch/install "$(@D)" $*
	touch "$@"

torch-packages:
	test/torch/install-packages

# It is not part of lint because the type checker reads torch.
lint-python: $(TOOLS)/torch-2.10/installed
	test -x "$(TOOLS)/python/bin/pip" || python3 -m venv "$(TOOLS)/python"
	"$(TOOLS)/python/bin/pip" install --quiet $(PYTHON_LINTERS)
	"$(TOOLS)/python/bin/ruff" check --no-cache .
	"$(TOOLS)/python/bin/ruff" format --no-cache --check --exclude '*.md' .
	"$(TOOLS)/python/bin/mypy" --strict --cache-dir "$(TOOLS)/mypy-cache" --python-executable "$(<D)/bin/python" examples/ddp/train.py
