# A real head under a large cluster. ARGS takes flags and parts: see `go doc ./bench/scale`.

.PHONY: bench-scale

bench-scale:
	go build $(TAGS) -o bin/scale/ ./cmd/head ./cmd/node ./bench/scale
	bin/scale/scale -bin bin/scale $(ARGS)
