# The rdma back end on real verbs devices. See docs/rdma.md.

.PHONY: test-rdma bench-rdma

test-rdma:
	test/rdma/install-packages
	$(MAKE) cuda-double
	test/rdma/run $(DOUBLES)

bench-rdma:
	go test -tags verbs ./transport/internal/rdmabackend -run '^$$' -bench Prepare
