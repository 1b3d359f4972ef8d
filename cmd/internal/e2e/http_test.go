package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/auth"
)

func (p *process) url() string { return p.Prints(`serving HTTP.*"url": ?"([^"]+)"`) }

// get returns the status and the body, or 0 and why there are none.
func (m *machine) get(url, token string) (int, string) {
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet, url, nil)
	if err != nil {
		m.t.Fatal(err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // The caller fails on what is missing.
	return response.StatusCode, string(body)
}

func (m *machine) answers(url, token string, want int) string {
	m.t.Helper()
	code, body := m.get(url, token)
	if code != want {
		m.t.Errorf("%s gave %d, want %d: %.200s", url, code, want, body)
	}
	return body
}

func (p *process) comesToAnswer(path string, want int) {
	p.t.Helper()
	p.eventually(fmt.Sprint(p.Cmd.Args, " to answer ", path, " with ", want), func() bool {
		code, _ := p.get(p.url()+path, "")
		return code == want
	})
}

func TestReadinessFollowsTheQuorumAndEveryLineIsJSON(t *testing.T) {
	m := newMachine(t)
	token, first, second := auth.NewToken(), m.headAddress("127.0.0.1"), m.headAddress("127.0.0.1")
	m.env = append(m.env, "MUSTER_TOKEN="+token)
	const logging = " --log-format json --log-level debug "
	a := m.start("head"+logging+"--data-dir h1 --listen", first, "--peers", first+","+second)
	node := m.start("node"+logging+"--name n --data-dir n --simulate-gpus 1 --http 127.0.0.1:0 --join", first)
	for _, p := range []*process{a, node} {
		m.answers(p.url()+"/healthz", "", http.StatusOK)
		m.answers(p.url()+"/readyz", "", http.StatusServiceUnavailable)
	}
	b := m.start("head"+logging+"--data-dir h2 --listen", second, "--peers", first+","+second)
	for _, p := range []*process{a, b, node} {
		p.comesToAnswer("/readyz", http.StatusOK)
	}
	listing := m.start("muster head list --json").exits(0).Prints(`(?ms)^\[.*^\]`) // A notice comes before it.
	var heads []client.HeadInfo
	if err := json.Unmarshal([]byte(listing), &heads); err != nil || heads[0].URL+heads[1].URL != a.url()+b.url() && heads[0].URL+heads[1].URL != b.url()+a.url() {
		t.Errorf("got %+v, %v", heads, err)
	}
	reader := strings.TrimSpace(m.start("muster metrics token").exits(0).Output())
	m.answers(node.url()+"/metrics", reader, http.StatusOK)
	m.answers(b.url()+"/debug/pprof/heap", reader, http.StatusUnauthorized)
	m.start("muster run -- sh -c", `printf 'no \033 JSON\n' >&2; exit 3`).exits(3)

	b.signal(syscall.SIGTERM).exits(0)
	for _, p := range []*process{a, node} {
		p.comesToAnswer("/readyz", http.StatusServiceUnavailable)
	}
	clash := m.start("head"+logging+"--data-dir h3 --listen 127.0.0.1:0 --http", strings.TrimPrefix(a.url(), "http://")).exits(1, "--http.*already in use")
	wrong := m.start("node"+logging+"--data-dir x --http 7401").exits(2, "write IP:PORT")
	for _, p := range []*process{node.signal(syscall.SIGTERM).exits(0), a.signal(syscall.SIGTERM).exits(0), b, clash, wrong} {
		for line := range strings.Lines(p.Output()) {
			var entry struct{ Level, TS, Msg string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" || entry.TS == "" || strings.Contains(line, token) {
				t.Errorf("%v logged %q (%v)", p.Cmd.Args, line, err)
			}
		}
	}
	a.Prints(`"logger":"raft"`)
	a.Prints(`"logger":"gossip"`)
	a.Prints(`"logger":"grpc"`)
}
