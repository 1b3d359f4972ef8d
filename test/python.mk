# The Python package. See docs/python.md.

TEST_PYTHON := $(TOOLS)/python-tests

.PHONY: python-library test-python

# With it, PYTHONPATH=python serves in place of an install.
python-library:
	go build $(TAGS) -buildmode=c-shared -o python/muster/_lib/libmuster.so ./python/libmuster
	go build $(TAGS) -o python/muster/_lib/ ./cmd/head ./cmd/node ./cmd/muster

test-python: $(TEST_PYTHON)/installed python-library
	PYTHONPATH="$(CURDIR)/python" "$(TEST_PYTHON)/bin/python" -m pytest -p no:cacheprovider python/tests $(PYTEST)

# It sees the torch of the other suites.
$(TEST_PYTHON)/installed: $(TOOLS)/torch-2.10/installed
	"$(<D)/bin/python" -m venv --clear --system-site-packages "$(@D)"
	"$(@D)/bin/pip" install --quiet cloudpickle pytest pytest-timeout
	touch "$@"
