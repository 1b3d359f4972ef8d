# The Python package. See docs/python.md.

.PHONY: python-library

# With it, PYTHONPATH=python serves in place of an install.
python-library:
	go build $(TAGS) -buildmode=c-shared -o python/muster/_lib/libmuster.so ./python/libmuster
	go build $(TAGS) -o python/muster/_lib/ ./cmd/head ./cmd/node ./cmd/muster
