//go:build faults

package e2e

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// The tests of what is closed keep no list of what there is. They ask the kernel and the source, so that nothing new is forgotten.

// A listener is a socket at which anyone may turn up.
type listener struct {
	network, address string
	proc             string // Its process's folder in /proc.
}

func (l listener) String() string {
	command, _ := os.ReadFile(l.proc + "/cmdline")
	return fmt.Sprintf("%s %s of %.16s", l.network, l.address, filepath.Base(strings.Split(string(command), "\x00")[0]))
}

// listeners returns those of the site's own processes.
func (s *site) listeners() (found []listener) {
	owners := map[string]string{}
	for _, proc := range s.procs() {
		for _, fd := range must(filepath.Glob(proc + "/fd/*")) {
			if target, _ := os.Readlink(fd); strings.HasPrefix(target, "socket:[") {
				owners[strings.Trim(target, "socket:[]")] = proc
			}
		}
	}
	const tcpListening, udpUnconnected, unixAccepting, unixStream = "0A", "07", "00010000", "0001"
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6", "unix"} {
		text, _ := os.ReadFile("/proc/self/net/" + table) // A kernel may lack IPv6.
		for line := range strings.Lines(string(text)) {
			switch f, network := strings.Fields(line), strings.TrimSuffix(table, "6"); {
			case network == "unix" && len(f) > 7 && owners[f[6]] != "" && (f[3] == unixAccepting || f[4] != unixStream):
				found = append(found, listener{network, f[7], owners[f[6]]})
			case network == "tcp" && f[3] == tcpListening && owners[f[9]] != "", network == "udp" && f[3] == udpUnconnected && owners[f[9]] != "":
				found = append(found, listener{network, kernelAddress(f[1]).String(), owners[f[9]]})
			}
		}
	}
	// The kernel may repeat a line of a table that changes while it is read.
	slices.SortFunc(found, func(a, b listener) int { return strings.Compare(a.network+a.address, b.network+b.address) })
	return slices.Compact(found)
}

// kernelAddress reads an address such as 0100007F:1CE8, whose host is in words of the machine's byte order.
func kernelAddress(text string) netip.AddrPort {
	host, port, _ := strings.Cut(text, ":")
	ip := must(hex.DecodeString(host))
	for word := range slices.Chunk(ip, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(address, uint16(must(strconv.ParseUint(port, 16, 16))))
}

func (l listener) dial() net.Conn { return must(net.DialTimeout(l.network, l.address, patience)) }

// protocols returns the ALPN names in the source: every text that looks like one, in a package that serves TLS.
var protocols = sync.OnceValue(func() []string {
	looksLikeOne := regexp.MustCompile(`^"muster[\w-]*/[\w.-]+"$`)
	texts, serving := map[string][]string{}, map[string]bool{}
	must(0, filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") && entry.Name() != ".." {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		dir := filepath.Dir(path)
		for node := range ast.Preorder(must(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution))) {
			if text, ok := node.(*ast.BasicLit); ok && looksLikeOne.MatchString(text.Value) {
				texts[dir] = append(texts[dir], strings.Trim(text.Value, `"`))
			} else if use, ok := node.(*ast.SelectorExpr); ok && use.Sel.Name == "ServerTLS" {
				serving[dir] = true
			}
		}
		return nil
	}))
	var names []string
	for dir := range maps.Keys(serving) {
		names = append(names, texts[dir]...)
	}
	slices.Sort(names)
	return slices.Compact(names)
})

// routes returns every gRPC method in Muster's protobuf files, by its path.
var routes = sync.OnceValue(func() map[string]protoreflect.MethodDescriptor {
	methods := map[string]protoreflect.MethodDescriptor{}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for i := 0; strings.HasPrefix(string(file.Package()), "muster.") && i < file.Services().Len(); i++ {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j)
				methods[fmt.Sprintf("/%s/%s", service.FullName(), method.Name())] = method
			}
		}
	}
	return methods
})
