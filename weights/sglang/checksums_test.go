package sglang

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/muster/muster/weights"
)

func TestChecksumsKeepTheirRanksAndTheirOrder(t *testing.T) {
	rank := func(number int, sums string) string {
		return fmt.Sprintf(`{"checksums": %s, "parallelism_info": [{"tp_rank": %d}]}`, sums, number)
	}
	first := rank(0, `{"z": "1", "a": "2"}`)
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{"ranks": [` + rank(1, `{"z": "3"}`) + "," + first + `]}`, "[[{z 1} {a 2}] [{z 3}]] <nil>"},
		{200, `{"ranks": [` + first + "," + rank(2, `{"z": "3"}`) + `]}`, "no checksums for TP rank 1"},
		{200, `{"ranks": [` + first + "," + rank(1, `{"z": 3}`) + `]}`, "no checksums for TP rank 1"},
		{200, `{"ranks": [` + first + "," + rank(1, `["z", "3"]`) + `]}`, "no checksums for TP rank 1"},
		{200, `{"success": true}`, "no checksums for TP rank 0"},
		{400, `{"success": false, "message": "out of memory"}`, "out of memory"},
		{400, `{"success": false, "message": "Unsupported action='raw_checksum'"}`, "[] <nil>"},
		{404, `{"detail": "Not Found"}`, "[] <nil>"},
	} {
		mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		s, err := newServer(Instance{URL: mock.URL})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(s.checksums(t.Context(), 2)); !strings.Contains(got, c.want) {
			t.Errorf("%s gave %s; want %s", c.body, got, c.want)
		}
		mock.Close()
	}
}

func TestNamesMustFollowTheInstances(t *testing.T) {
	list := checksums{{Name: "a"}, {Name: "b"}, {Name: "buffer"}}
	for names, want := range map[string]string{
		"a b":               "<nil>",
		"a rope.inv_freq b": "<nil>",
		"b a":               `"b" stands where the instance has "a"`,
		"a b buffer c":      `"c" comes after the instance's last`,
	} {
		var tensors []weights.Tensor
		for name := range strings.FieldsSeq(names) {
			tensors = append(tensors, weights.Tensor{Name: name})
		}
		if got := fmt.Sprint(list.matchNames(tensors)); !strings.Contains(got, want) {
			t.Errorf("%s gave %s; want %s", names, got, want)
		}
	}
}
