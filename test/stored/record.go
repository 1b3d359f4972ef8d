package stored

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/ledger"
	"github.com/muster/muster/internal/pb"
)

// A Ledger is all that a snapshot file holds.
type Ledger struct {
	// State is by field name, which shows a field that has changed its number.
	State json.RawMessage `json:"state"`
	// Shipped has the hashes of the shipped files' content.
	Shipped []string `json:"shipped"`
}

// ReadLedger loads a snapshot file as a head would.
func ReadLedger(file io.Reader) (l Ledger, err error) {
	_, data, err := backup.Read(file, func(_ string, content io.Reader) error {
		hash, _, err := blob.Hash(content)
		l.Shipped = append(l.Shipped, hash)
		return err
	})
	if err != nil {
		return l, err
	}
	state, err := ledger.Restore(data)
	if err != nil {
		return l, err
	}
	snapshot := &pb.Snapshot{}
	if data, err = state.Snapshot(); err != nil {
		return l, err
	} else if err := proto.Unmarshal(data, snapshot); err != nil {
		return l, err
	}
	snapshot.Format = 0 // It is that of the release that has just encoded it.
	l.State, err = protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(snapshot)
	return l, err
}

// A View is what a head tells a client.
type View struct {
	Nodes  []client.NodeInfo  `json:"nodes"`
	Groups []client.GroupInfo `json:"groups"`
	Jobs   []client.JobInfo   `json:"jobs"`
	Events []client.Event     `json:"events"`
}

// ReadView covers all namespaces.
func ReadView(ctx context.Context, c *client.Client) (v View, err error) {
	var errs [4]error
	v.Nodes, errs[0] = c.Nodes(ctx)
	v.Groups, errs[1] = c.Groups(ctx, client.GroupFilter{Removed: true, AllNamespaces: true})
	v.Jobs, errs[2] = c.Jobs(ctx, client.JobFilter{AllNamespaces: true})
	v.Events, errs[3] = collect(c.Events(ctx, client.EventFilter{AllNamespaces: true}))
	return v, errors.Join(errs[:]...)
}

// Logs has each job's lines, by its name.
type Logs map[string][]client.Line

// ReadLogs asks the nodes of jobs.
func ReadLogs(ctx context.Context, c *client.Client, jobs []client.JobInfo) (Logs, error) {
	logs := Logs{}
	for _, info := range jobs {
		j, err := c.Job(ctx, info.ID)
		if err == nil {
			logs[info.Name], err = collect(j.Logs(ctx))
		}
		if err != nil {
			return nil, err
		}
	}
	return logs, nil
}

func collect[T any](values iter.Seq2[T, error]) ([]T, error) {
	all := []T{}
	for value, err := range values {
		if err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, nil
}
