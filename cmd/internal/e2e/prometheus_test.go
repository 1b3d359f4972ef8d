//go:build prometheus

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/auth"
	"github.com/muster/muster/internal/observe/metrics"
)

const monitoring = "../../../deploy/monitoring"

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "promtool", args...)
	command.Stdin = strings.NewReader(input)
	if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, out)
	}
}

func shipped(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(monitoring, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPrometheusRulesFireWhenTheyShould(t *testing.T) {
	const tests = "../../../test/metrics/alerts_test.yml"
	promtool(t, "", "check", "rules", "--lint-fatal", filepath.Join(monitoring, "alerts.yml"))
	promtool(t, "", "test", "rules", tests)
	cases, _ := os.ReadFile(tests) // promtool has just read it.
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(shipped(t, "alerts.yml"), -1) {
		if !strings.Contains(string(cases), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// prometheus is a real one, with the shipped files.
type prometheus struct {
	*machine
	address string
}

func (m *machine) startPrometheus(token string, head *process, nodes []*process) prometheus {
	targets := func(processes ...*process) string {
		var addresses []string
		for _, p := range processes {
			addresses = append(addresses, strings.TrimPrefix(p.url(), "http://"))
		}
		return strings.Join(addresses, `", "`)
	}
	config := strings.NewReplacer("127.0.0.1:7401", targets(head), "127.0.0.1:7403", targets(nodes...), "15s", "1s").Replace(shipped(m.t, "prometheus.yml"))
	if n := strings.Count(config, "targets:"); n != 2 || !strings.Contains(config, targets(head)) || !strings.Contains(config, targets(nodes...)) {
		m.t.Fatalf("the config would scrape what is not this test's:\n%s", config)
	}
	for name, text := range map[string]string{"prometheus.yml": config, "alerts.yml": shipped(m.t, "alerts.yml"), "muster-metrics-token": token + "\n"} {
		if err := os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o600); err != nil {
			m.t.Fatal(err)
		}
	}
	promtool(m.t, "", "check", "config", filepath.Join(m.dir, "prometheus.yml"))
	program, err := exec.LookPath("prometheus")
	if err := errors.Join(err, os.Symlink(program, filepath.Join(bin, "prometheus"))); err != nil && !errors.Is(err, os.ErrExist) {
		m.t.Fatalf("%v: run make test-metrics", err)
	}
	server := m.start("prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:0")
	address := server.Prints(`"Listening on".*address=(\S+)`)
	server.Prints("Server is ready")
	return prometheus{m, address}
}

// query returns how many series an expression has.
func (p prometheus) query(expression string) int {
	p.t.Helper()
	var reply struct {
		Data struct{ Result []any }
	}
	body := p.answers("http://"+p.address+"/api/v1/query?query="+url.QueryEscape(expression), "", http.StatusOK)
	if err := json.Unmarshal([]byte(body), &reply); err != nil || p.t.Failed() {
		p.t.Fatalf("%s gave %s (%v)", expression, body, err)
	}
	return len(reply.Data.Result)
}

func (p prometheus) comesTo(conditions ...string) {
	p.t.Helper()
	for _, condition := range conditions {
		p.eventually(condition, func() bool { return p.query(condition) > 0 })
	}
}

// shippedQueries returns those of the alerts and of the Grafana dashboard.
func shippedQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(shipped(t, "grafana.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels (%v)", err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$__rate_interval", "1m", "$instance", ".*").Replace(target.Expr))
		}
	}
	for _, match := range regexp.MustCompile(`(?:expr: |label_values\()(\w+[^"\n]*?), instance\)"|expr: (.+)`).FindAllStringSubmatch(shipped(t, "alerts.yml")+shipped(t, "grafana.json"), -1) {
		queries = append(queries, match[1]+match[2])
	}
	return queries
}

func TestPrometheusScrapesALiveCluster(t *testing.T) {
	m := newMachine(t).with("MUSTER_TOKEN=" + auth.NewToken())
	head := m.start("head --data-dir head --http 127.0.0.1:0 --listen", m.headAddress("127.0.0.1"))
	var nodes []*process
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, m.start("node --http 127.0.0.1:0 --simulate-gpus 2 --cpus 4 --memory 1GiB --resource disk=3 --name", name, "--data-dir", name))
	}
	token := strings.TrimSpace(m.start("muster metrics token").exits(0).Output())
	p := m.startPrometheus(token, head, nodes)

	m.start("muster run --cpus 0.5 --", filepath.Join(bin, "disaggregated"), m.model()).exits(0, "KV cache to decode")
	m.start("muster run --max-restarts 1 -- false").exits(1)
	m.start("muster run --detach --name holder --gpus 1 -- sleep 9000").exits(0)
	m.start("muster run --detach --name huge --gpus 8 -- true").exits(0)
	p.comesTo(
		// Three workers have received a model of 10 bytes with its manifest, and two a cache of 64 MiB. All of them have ended.
		`sum(muster_transfer_bytes_total{kind="weights", direction="sent"}) == sum(muster_transfer_bytes_total{kind="weights", direction="received"}) > 30`,
		`sum(muster_transfer_bytes_total{kind="kvcache", direction="sent"}) == 2^27`,
		`sum(muster_transfer_bytes_total{kind="kvcache", direction="received"}) == 2^27`,
		`muster_restarts_total == 1`, `sum(muster_node_worker_exits_total{cause="failed"}) == 2`, `sum(muster_node_worker_exits_total{cause="succeeded"}) == 1`,
		`sum(muster_node_worker_exits_total{cause="stopped"}) == 4`, `sum(muster_node_workers) == 1`, `sum(muster_node_connected) == 3`,
		`muster_gpus{state="used"} == 1`, `muster_gpus{state="free"} == 5`, `muster_simulated_gpus == 6`, `sum(muster_cpus) == 12`,
		`sum(muster_memory_bytes) == 3 * 2^30`, `muster_resources{resource="disk", state="free"} == 9`,
		`muster_jobs{state="pending"} == 1`, `muster_jobs{state="running"} == 1`, `muster_jobs{state="failed"} == 1`, `muster_waiting_groups == 1`,
		`muster_oldest_pending_age_seconds > 0 < 600`, `muster_placement_duration_seconds_count == 4`, `muster_raft_commit_duration_seconds_count > 10`,
		`muster_rpcs_total{method="Head/SubmitJob", code="OK"} == 4`, `muster_heads == 1`, `muster_head_leader == 1`,
	)
	for _, daemon := range append(nodes, head) {
		promtool(t, m.answers(daemon.url()+"/metrics", token, http.StatusOK), "check", "metrics")
	}

	var unread []string // Simulated GPUs have no readings.
	for _, d := range slices.Concat(metrics.NewHead().Definitions(), metrics.NewNode().Definitions()) {
		realOnly := strings.HasSuffix(d.Help, "Real GPUs only.")
		if series := p.query(fmt.Sprintf(`{__name__=~"%s(_count)?"}`, d.Name)); realOnly != (series == 0) {
			t.Fatalf("%s has %d series", d.Name, series)
		} else if realOnly {
			unread = append(unread, d.Name)
		}
	}
	selectors := regexp.MustCompile(`\b((?:muster|go|process)_\w+|up\b)(\{[^}]*\})?`)
	for _, query := range shippedQueries(t) {
		p.query(query)
		for _, selector := range selectors.FindAllStringSubmatch(query, -1) {
			if !slices.Contains(unread, selector[1]) && p.query(selector[0]) == 0 {
				t.Fatalf("nothing matches %s, in %s", selector[0], query)
			}
		}
	}

	if p.query(`ALERTS{alertstate="firing"}`) > 0 {
		t.Error("an alert fires on a sound cluster")
	}
	nodes[0].signal(syscall.SIGUSR1)
	nodes[1].signal(syscall.SIGTERM).exits(0)
	nodes[2].signal(syscall.SIGKILL)
	p.comesTo(`muster_nodes{state="dead"} == 2`, `muster_node_deaths_total == 1`, `muster_gpu_healthy{gpu="0"} == 0`,
		`ALERTS{alertname="MusterGPUFault", alertstate="firing"}`, `ALERTS{alertname="MusterNodeDied", alertstate="firing"}`)
}
