# The rdma back end on real verbs devices. See docs/rdma.md.

.PHONY: test-rdma bench-rdma rdma-packages

test-rdma: rdma-packages cuda-double
	test/rdma/run $(DOUBLES)

# The header is for the check of struct layouts.
rdma-packages:
	test/get/debian install libibverbs-dev
	test/rdma/softroce-run --prepare

bench-rdma:
	go test -tags verbs ./transport/internal/rdmabackend -run '^$$' -bench Prepare
