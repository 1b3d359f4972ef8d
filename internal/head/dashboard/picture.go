package dashboard

import (
	"bytes"
	"encoding/json"
)

// A picture is all that the page shows of the cluster: tables by name, as page/store.js has them. Once it is shown, it does not change.
type picture map[string]table

// A table has rows by key. Among changes, a nil row has been removed.
type table map[string]json.RawMessage

func tabulate[Row any](rows []Row, key func(Row) string) table {
	t := make(table, len(rows))
	for _, row := range rows {
		if data, err := json.Marshal(row); err == nil { // Only a number that is not finite fails.
			t[key(row)] = data
		}
	}
	return t
}

// since returns the rows that differ from those of an earlier picture. A table, once there, stays.
func (p picture) since(earlier picture) picture {
	changes := picture{}
	for name, rows := range p {
		changed := table{}
		for key, row := range rows {
			if !bytes.Equal(row, earlier[name][key]) {
				changed[key] = row
			}
		}
		for key := range earlier[name] {
			if rows[key] == nil {
				changed[key] = nil
			}
		}
		if len(changed) > 0 || earlier[name] == nil {
			changes[name] = changed
		}
	}
	return changes
}
