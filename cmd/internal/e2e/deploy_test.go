//go:build deploy

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// installed returns a machine with the programs under their installed names, in usr/local/bin of its home.
func installed(t *testing.T) *machine {
	m := newMachine(t)
	m.sh(`mkdir -p usr/local/bin; cd usr/local/bin; cp ` + bin + `/head muster-head; cp ` + bin + `/node muster-node; cp ` + bin + `/muster .`)
	return m.with("PATH=" + m.dir + "/usr/local/bin:/usr/bin:/bin")
}

func TestDeploySystemd(t *testing.T) {
	m := installed(t)
	here := strings.NewReplacer("/usr/local/", m.dir+"/usr/local/", "/etc/", m.dir+"/etc/", "/var/", m.dir+"/var/", "10.0.0.1", "127.0.1.1")
	m.write("etc/muster/token", strings.Repeat("a", 64))
	m.sh(`systemd-sysusers --root "$PWD" `+checkout(t, "deploy/systemd/sysusers.conf")+`; cat etc/passwd`, `(?m)^muster:`)
	var last *process
	for _, kind := range []string{"head", "node"} {
		unit := here.Replace(source(t, "deploy/systemd/muster-"+kind+".service"))
		m.write("etc/muster/"+kind+".yaml", here.Replace(source(t, "deploy/systemd/"+kind+".yaml")))
		m.write("muster-"+kind+".service", unit)
		// It only warns of an unknown key or a bad value.
		if warnings := m.sh(`chmod 644 *.service; systemd-analyze verify ./muster-` + kind + `.service`).Output(); strings.Contains(warnings, "muster-") {
			t.Error(warnings)
		}
		command := strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unit)[1])
		last = m.spawn(command[0], command[1:]...)
	}
	last.Prints("joined the cluster")
	m.sh(`muster run --address 127.0.1.1 --token-file etc/muster/token echo served`, `\[0\] served`)
}

func TestDeployDockerfile(t *testing.T) {
	m, dockerfile := newMachine(t), source(t, "deploy/Dockerfile")
	here := strings.NewReplacer("/out", m.dir+"/out", "/var/", m.dir+"/var/")
	build(t, checkout(t, ""), here.Replace(build(t, checkout(t, ""), `"$DOCKERFILE_CHECK" <deploy/Dockerfile`)))
	line := func(pattern string) string {
		return here.Replace(regexp.MustCompile(`(?m)^` + pattern).FindStringSubmatch(dockerfile)[1])
	}
	m.sh(`mkdir image; cp ` + line(`COPY --from=build (\S+) /usr/local/bin/$`) + ` image`)
	m = m.with(strings.Fields(line(`ENV (.*)`))...)
	m.spawn(m.dir+"/image/muster-head", "--listen", "127.0.2.1:7400", "--http", "off").Prints("leading the cluster")
	m.sh(`image/muster nodes --address 127.0.2.1; image/muster-node --version`)
}

type probe struct {
	HTTPGet struct {
		Path string
		Port int
	} `yaml:"httpGet"`
}

type workload struct {
	Kind string
	Spec struct {
		Replicas int
		Template struct {
			Spec struct {
				Containers []struct {
					Command []string
					Env     []struct {
						Name, Value string
						ValueFrom   map[string]map[string]string `yaml:"valueFrom"`
					}
					Startup   *probe `yaml:"startupProbe"`
					Liveness  *probe `yaml:"livenessProbe"`
					Readiness *probe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

func readWorkload(t *testing.T, file, kind string) (w workload) {
	for decoder := yaml.NewDecoder(strings.NewReader(source(t, file))); w.Kind != kind; {
		if err := decoder.Decode(&w); err != nil {
			t.Fatalf("%s has no %s: %v", file, kind, err)
		}
	}
	return w
}

// pod does a kubelet's part. It returns the pod's environment, and the URLs of its probes.
func (m *machine) pod(w workload, name, ip string) (inside *machine, probes []string) {
	fields := map[string]string{"metadata.name": name, "spec.nodeName": name, "status.podIP": ip, "status.hostIP": ip}
	resolve := func(text string) string {
		text = regexp.MustCompile(`muster-head-(\d)\.muster-head\.muster\.svc`).ReplaceAllString(text, "127.0.3.1$1")
		return strings.NewReplacer("0.0.0.0", ip, "/var/lib", m.dir+"/"+name).Replace(text)
	}
	// A pod that has service links gets these from a Service named muster.
	inside = m.with("MUSTER_PORT=tcp://127.0.0.1:7400", "MUSTER_SERVICE_HOST=127.0.0.1", "MUSTER_PORT_7400_TCP_PORT=7400")
	container := w.Spec.Template.Spec.Containers[0]
	command := strings.Join(container.Command, " ")
	for _, variable := range container.Env {
		value := resolve(variable.Value) + fields[variable.ValueFrom["fieldRef"]["fieldPath"]]
		if variable.ValueFrom["secretKeyRef"] != nil {
			value = strings.Repeat("b", 64)
		}
		inside, command = inside.with(variable.Name+"="+value), strings.ReplaceAll(command, "$("+variable.Name+")", value)
	}
	words := strings.Fields(resolve(command))
	inside.spawn(m.dir+"/usr/local/bin/"+words[0], words[1:]...)
	for _, p := range []*probe{container.Startup, container.Liveness, container.Readiness} {
		if p != nil {
			probes = append(probes, fmt.Sprintf("http://%s:%d%s", ip, p.HTTPGet.Port, p.HTTPGet.Path))
		}
	}
	return inside, probes
}

func TestDeployKubernetes(t *testing.T) {
	m, heads := installed(t), readWorkload(t, "deploy/kubernetes/heads.yaml", "StatefulSet")
	node, probes := m.pod(readWorkload(t, "deploy/kubernetes/nodes.yaml", "DaemonSet"), "gpu-1", "127.0.3.20")
	for i := range heads.Spec.Replicas {
		_, more := m.pod(heads, fmt.Sprint("muster-head-", i), fmt.Sprint("127.0.3.1", i))
		probes = append(probes, more...)
	}
	kubelet := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	for _, url := range probes {
		m.eventually(url, func() bool {
			response, err := kubelet.Get(url)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	node.sh(`muster head list; muster run -- sh -c 'echo on $MUSTER_NODE'`, `LEADER`, `(?s)FOLLOWER.*FOLLOWER`, `on gpu-1`)
}

func TestDeploySlurm(t *testing.T) {
	m := installed(t).with("SLURM_JOB_ID=7", "SLURM_JOB_NUM_NODES=2", "SLURM_CPUS_ON_NODE=2", "MUSTER_SIMULATE_GPUS=1")
	m.write("usr/local/bin/srun", source(t, "test/deploy/srun"))
	script := checkout(t, "deploy/slurm/muster.sbatch")
	m.spawn(script, "muster", "run", "--workers", "2", "--gpus", "1", "sh", "-c", "echo $RANK on $MUSTER_NODE").exits(0, "0 on gpu-0", "1 on gpu-1")
	m.with("SLURM_RESTART_COUNT=1").spawn(script, "muster", "run", "sh", "-c", "exit 7").exits(7)
	m.with("SLURM_RESTART_COUNT=2", "MUSTER_CPUS=many").spawn(script, "true").exits(1, "did not start", "MUSTER_CPUS")
	if left := m.survivors(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}
