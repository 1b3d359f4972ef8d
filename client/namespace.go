package client

import (
	"cmp"
	"os"

	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
	"github.com/muster/muster/internal/spec/naming"
	"github.com/muster/muster/placement"
)

// DefaultNamespace is where names live if no other namespace is given.
const DefaultNamespace = ledger.DefaultNamespace

// WithNamespace says where the client looks for the names of groups, jobs and actors, and where it
// puts a request or job that names no namespace. The default is MUSTER_NAMESPACE, or else in a
// worker that of its group, or else [DefaultNamespace]. An id is found in any namespace.
func WithNamespace(namespace string) Option { return func(o *options) { o.namespace = namespace } }

// Namespace returns the client's namespace.
func (c *Client) Namespace() string { return c.namespace }

func (c *Client) enterNamespace(o options) error {
	inherited := os.Getenv("MUSTER_NAMESPACE")
	if c.identity != nil && c.setting.InProcess { // The environment is not the worker's own.
		inherited = ""
	}
	c.namespace = ledger.Namespace(cmp.Or(o.namespace, inherited, c.identity.GetOrder().GetNamespace()))
	if err := naming.Check(c.namespace); err != nil {
		return invalidf("the namespace: %w", err)
	}
	return nil
}

// record returns a valid request as the ledger stores it, in its namespace.
func (c *Client) record(request placement.Request) *pb.Request {
	if request.Namespace = cmp.Or(request.Namespace, c.namespace); request.Namespace == DefaultNamespace {
		request.Namespace = ""
	}
	return ledger.RequestRecord(request)
}
