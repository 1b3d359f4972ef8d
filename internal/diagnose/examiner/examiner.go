// Package examiner is the process that package exam talks to.
package examiner

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/cuda"
	"github.com/muster/muster/internal/machine/exam"
	"github.com/muster/muster/internal/machine/ports"
	"github.com/muster/muster/transport/nccl"
)

type examiner struct {
	exam.Setting
	// listeners are only kept from the collector, which would close them.
	listeners []net.Listener
	bench     *bench
}

// Main takes the process over if it was started to be an examiner, and else returns at once.
func Main() { exam.Serve(new(examiner).take) }

func (e *examiner) take(setting exam.Setting, request exam.Request) (reply exam.Reply, err error) {
	e.Setting = setting
	switch request.Step {
	case exam.ReadSystem:
		reply.System = readSystem(e.DataDir)
	case exam.ReadNVML:
		return readNVML()
	case exam.ReadCUDA:
		reply.CUDA = new(cuda.Survey())
	case exam.ReadNCCL:
		reply.NCCL = readNCCL()
	case exam.ReadRDMA:
		reply.RDMA = new(exam.SurveyRDMA())
	case exam.Listen:
		reply.Listening, err = e.listenOnAll()
	case exam.Open:
		if e.bench, err = e.openBench(request); err == nil {
			reply.Offer = &e.bench.offer
		}
	case exam.Measure:
		if e.bench == nil || request.Source == nil {
			return reply, errors.New("a measurement needs an endpoint at each end")
		}
		reply.Measurement, err = e.bench.measure(*request.Source)
	default:
		err = fmt.Errorf("this version of Muster has no step %q", request.Step)
	}
	return reply, err
}

// readNVML asks the node command. The name alone does not show that a file is that, since Node.js has it too.
func readNVML() (exam.Reply, error) {
	programs := slices.DeleteFunc([]string{exam.Beside("muster-node"), exam.Beside("node")}, func(path string) bool {
		info, err := buildinfo.ReadFile(path)
		return err != nil || !strings.HasSuffix(info.Path, "/muster/cmd/node")
	})
	if len(programs) == 0 {
		return exam.Reply{Facts: exam.Facts{NVML: &exam.NVML{Unasked: true}}}, nil
	}
	process, err := exam.Start(programs[0], os.Environ(), exam.Setting{})
	if err != nil {
		return exam.Reply{}, err
	}
	defer process.Close()
	return exam.Ask(context.Background(), process.Exchange, exam.Request{Step: exam.ReadNVML})
}

func readNCCL() *exam.NCCL {
	version, err := nccl.Version(nccl.Options{})
	if err != nil {
		absent := os.Getenv(nccl.LibraryVariable) == "" && strings.Contains(err.Error(), "libnccl.so.2: cannot open") || strings.Contains(err.Error(), "cgo")
		return &exam.NCCL{Error: err.Error(), Absent: absent}
	}
	return &exam.NCCL{Version: version}
}

// listenOnAll serves nothing: the kernel completes a connection by itself.
func (e *examiner) listenOnAll() (addresses []string, err error) {
	for _, hosts := range slices.Compact([]exam.Hosts{e.Hosts, e.Data}) {
		listener, address, err := e.listen(hosts)
		if err != nil {
			return nil, err
		}
		e.listeners, addresses = append(e.listeners, listener), append(addresses, address)
	}
	return addresses, nil
}

// listen takes a worker port, and returns what others dial.
func (e *examiner) listen(hosts exam.Hosts) (net.Listener, string, error) {
	listener, err := ports.Listen(hosts.Listen, ports.Range{First: e.FirstPort, Last: e.LastPort})
	if err != nil {
		return nil, "", err
	}
	return listener, net.JoinHostPort(hosts.Advertise, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}
