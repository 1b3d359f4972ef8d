package head

import (
	"context"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/head/dashboard"
	"github.com/muster/muster/internal/head/dashboard/overview"
	"github.com/muster/muster/internal/pb"
)

// openDashboard returns the dashboard's routes, once the head has its URL.
func (h *head) openDashboard() (routes http.Handler, err error) {
	h.dashboard, err = dashboard.New(dashboard.Config{
		Listener: h.url, URL: h.DashboardURL, Head: h.address, Token: h.Token, Dialer: h.dialer,
		Leader: func() (address, cause string) {
			redirect := h.redirect()
			return redirect.Leader, redirect.Cause
		},
	})
	return h.dashboard, err
}

// dashboardService is pb.DashboardServer.
type dashboardService struct {
	pb.UnimplementedDashboardServer
	*head
}

func (s dashboardService) Login(context.Context, *pb.Empty) (*pb.DashboardLink, error) {
	if s.dashboard == nil {
		return nil, status.Error(codes.FailedPrecondition, "it serves no dashboard: start it without --http off")
	}
	return s.dashboard.Link(), nil
}

func (s dashboardService) GetOverview(ctx context.Context, _ *pb.Empty) (*pb.Overview, error) {
	if s.term.Load() == nil {
		return nil, errNotLeader
	}
	leave, err := s.admission.scans.take(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	return overview.Take(s.ledger), nil
}
