package client

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestCallThatTheClusterLacksSaysToUpgrade(t *testing.T) {
	err := fromStatus(status.Error(codes.Unimplemented, "unknown method Later"))
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "(unknown method Later); upgrade the heads") {
		t.Errorf("error = %v", err)
	}
}
