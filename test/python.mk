# The Python package. See docs/python.md.

TEST_PYTHON := $(TOOLS)/python-tests
OLDEST_PYTHON := $(TOOLS)/python-3.10
PYTEST_PACKAGES := cloudpickle pytest pytest-timeout
# These run again on the oldest Python, which has neither torch nor numpy.
BARE_TESTS := $(addprefix python/tests/test_,actors.py drivers.py jobs.py local.py placement.py placement_docs.py roles_example.py)

.PHONY: python-library test-python

# With it, PYTHONPATH=python serves in place of an install.
# The library's flags are those of python/hatch_build.py and test/gpu/build, so that it is compiled once.
python-library:
	go build $(TAGS) -trimpath -buildmode=c-shared -o python/muster/_lib/libmuster.so ./python/libmuster
	go build $(TAGS) -o python/muster/_lib/ ./cmd/head ./cmd/node ./cmd/muster

# PYTEST='-k NAME' chooses tests, and runs them only on the newer Python.
test-python: export PYTHONPATH := $(CURDIR)/python
test-python: export TOOLS := $(TOOLS)
test-python: $(TEST_PYTHON)/installed $(OLDEST_PYTHON)/installed python-library nccl-double
	"$(TEST_PYTHON)/bin/python" -m pytest -p no:cacheprovider python/tests $(PYTEST)
	$(if $(PYTEST),,"$(OLDEST_PYTHON)/bin/python" -m pytest -p no:cacheprovider -k "not test_torch" $(BARE_TESTS))

# The same transfers from Python and from Go. ARGS='--samples 5' is quicker.
.PHONY: bench-python-transfers
bench-python-transfers: $(TEST_PYTHON)/installed python-library
	go build $(TAGS) -o bin/bench-transfers ./bench/python/transfers
	PYTHONPATH="$(CURDIR)/python" "$(TEST_PYTHON)/bin/python" bench/python/transfers/compare.py bin/bench-transfers $(ARGS)

# It sees the torch of the other suites. The type checker reads hatchling there.
$(TEST_PYTHON)/installed: $(TOOLS)/torch-2.10/installed
	test/torch/venv "$(<D)" "$(@D)"
	test/get/pip "$(@D)" $(PYTEST_PACKAGES) hatchling
	touch "$@"

$(OLDEST_PYTHON)/installed:
	python/tests/install-oldest "$(@D)"
	test/get/pip "$(@D)" $(PYTEST_PACKAGES)
	touch "$@"

RAY_PYTHON := $(TOOLS)/python-ray
WITH_RAY := PYTHONPATH="$(CURDIR)/python" test/with-ray "$(RAY_PYTHON)/bin/python"

.PHONY: test-ray-port

# The program in docs/from-ray.md, on real Ray, and its port.
test-ray-port: $(RAY_PYTHON)/installed python-library network-packages
	theirs=$$($(WITH_RAY) examples/python/from-ray/on_ray.py | grep ^losses) && echo "$$theirs" && \
	test "$$theirs" = "$$($(WITH_RAY) examples/python/from-ray/on_muster.py | grep ^losses)"

$(RAY_PYTHON)/installed: $(TOOLS)/torch-2.10/installed
	test/torch/venv "$(<D)" "$(@D)"
	test/get/pip "$(@D)" cloudpickle ray==2.61.0
	touch "$@"
