package node

import (
	"context"

	"github.com/muster/muster/internal/pb"
)

// pageSize is about how much of a log one read returns.
const pageSize = 512 << 10

// logService is pb.LogsServer.
type logService struct {
	pb.UnimplementedLogsServer
	workspaces *workspaces
}

func (s logService) Read(ctx context.Context, query *pb.LogQuery) (*pb.LogPage, error) {
	if !query.Wait && !s.workspaces.hasLog(query.Log) {
		return &pb.LogPage{Absent: true}, nil
	}
	w, release, err := s.workspaces.acquire(query.Log)
	if err != nil {
		return nil, err
	}
	defer release()
	cursor := query.Cursor
	if cursor == 0 && query.Last > 0 {
		cursor = w.log.Near(w.log.End() - query.Last)
	}
	for {
		changed := w.log.Changed()
		lines, next, dropped, err := w.log.Read(cursor, pageSize)
		if err != nil {
			return nil, err
		}
		if len(lines) > 0 || !query.Wait {
			page := &pb.LogPage{Cursor: next, Dropped: dropped, End: w.log.End()}
			for _, line := range lines {
				page.Lines = append(page.Lines, &pb.LogPage_Line{
					Group: line.Group, Role: line.Role, Instance: uint32(line.Instance), Rank: uint32(line.Rank),
					Generation: line.Generation, Stderr: line.Stderr, Text: line.Text, Partial: line.Partial,
				})
			}
			return page, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
