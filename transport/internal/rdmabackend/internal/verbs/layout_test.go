//go:build verbs

package verbs

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestDeclarationsMatchTheRealHeader(t *testing.T) {
	source := "#include \"testdata/layout.c\"\n"
	for name, value := range map[string]any{
		"PORT_DOWN": PortDown, "PORT_INIT": PortInit, "PORT_ACTIVE": PortActive,
		"GID_TYPE_IB": InfiniBand, "GID_TYPE_ROCE_V1": RoCEv1, "GID_TYPE_ROCE_V2": RoCEv2,
		"ACCESS_LOCAL_WRITE": LocalWrite, "ACCESS_REMOTE_WRITE": RemoteWrite, "ACCESS_REMOTE_READ": RemoteRead, "ACCESS_RELAXED_ORDERING": RelaxedOrdering,
		"WR_RDMA_WRITE": Write, "WR_RDMA_READ": Read,
		"WC_SUCCESS": Success, "WC_LOC_LEN_ERR": LocalLength, "WC_LOC_PROT_ERR": LocalProtection, "WC_WR_FLUSH_ERR": Flushed,
		"WC_REM_INV_REQ_ERR": RemoteInvalid, "WC_REM_ACCESS_ERR": RemoteAccess, "WC_REM_OP_ERR": RemoteOperation, "WC_RETRY_EXC_ERR": RetriesExceeded,
	} {
		source += fmt.Sprintf("EQUAL(%d, IBV_%s)\n", value, name)
	}
	compiler := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-x", "c", "-")
	compiler.Stdin = strings.NewReader(source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
