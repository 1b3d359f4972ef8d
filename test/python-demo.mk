# A real model through the Python package. See examples/python/demo/README.md.

DEMO_PYTHON := $(TOOLS)/python-demo
DEMO := examples/python/demo

.PHONY: demo-python test-demo-python demo-python-package

demo-python test-demo-python: export MODEL := $(MODEL)

demo-python: demo-python-package
	@exec "$(DEMO_PYTHON)/bin/python" -u $(DEMO)/main.py "$$MODEL"

test-demo-python: demo-python-package
	"$(DEMO_PYTHON)/bin/python" -m pytest -p no:cacheprovider $(DEMO)

demo-python-package: $(DEMO_PYTHON)/installed
	test/get/pip "$(DEMO_PYTHON)" ./python

# It sees the torch of the other suites.
$(DEMO_PYTHON)/installed: $(TOOLS)/torch-2.10/installed $(DEMO)/requirements.txt
	test/torch/venv "$(<D)" "$(@D)"
	test/get/pip "$(@D)" -r $(DEMO)/requirements.txt pytest pytest-timeout
	touch "$@"
