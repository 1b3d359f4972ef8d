//go:build install

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const program = `
package main

import (
	"context"
	"fmt"

	"github.com/muster/muster/client"
)

func main() {
	c, err := client.Dial(context.Background())
	if err != nil {
		panic(err)
	}
	defer c.Close()
	nodes, err := c.Nodes(context.Background())
	fmt.Println(len(nodes), "nodes", err)
}
`

// These ask each shell what Tab would offer after the words in $1.
var completers = map[string]string{
	"bash": `. /usr/share/bash-completion/bash_completion; __load_completion muster
		COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		__start_muster 2>/dev/null; echo "${COMPREPLY[@]}"`,
	"fish": `complete -C $argv[1]`,
	"zsh": `zmodload zsh/zpty; zpty shell zsh -f
		zpty -w shell 'fpath+=($XDG_DATA_DIRS/zsh/site-functions); autoload compinit; compinit -u; muster() { [[ $1 = __* ]] && command muster "$@" || print "ran:$*:"$? }; print ready$?'
		zpty -r shell out '*ready0*'; zpty -w shell "$1"$'\t'; zpty -r shell out '*ran:*:[0-9]*'; print -r -- "${out##*ran:}"`,
}

// The steps share the default port, and so take turns.
func TestInstall(t *testing.T) {
	m := newMachine(t)
	t.Cleanup(func() { m.kill("--data-dir") })
	// The repository is made of the working tree, so that what is not yet committed is tested too.
	work := t.TempDir()
	m.write("my prefix/bin/node", "#!/bin/sh\necho the other node")
	build(t, work, `mkdir origin
		(cd '`+checkout(t, "")+`' && git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x -C origin
		git -C origin init -q && git -C origin add -A && git -C origin -c user.name=test -c user.email=test@example.com commit -qm test
		git clone -q "file://$PWD/origin" clone`)
	clone := filepath.Join(work, "clone")
	build(t, clone, `GOFLAGS=-buildvcs=true make install dist PREFIX='`+m.dir+`/my prefix' && mv dist '`+m.dir+`'`)

	m.write("user/main.go", program)
	build(t, m.dir+"/user", `go mod init example.com/user
		go mod edit -require github.com/muster/muster@v0.0.0 -replace github.com/muster/muster=`+clone+`
		CGO_ENABLED=0 GOSUMDB=off GOPROXY=file://$(go env GOMODCACHE)/cache/download go build -mod=mod -o program .`)
	if err := os.RemoveAll(work); err != nil {
		t.Fatal(err)
	}

	// From here on there is no clone, and no Go.
	m.sh(`mkdir tools; for tool in sh bash zsh fish head cat grep mkdir install ln readlink dirname tar gzip sha256sum sleep; do ln -s "$(type -P $tool)" tools; done`)
	at := func(prefix string) *machine {
		return m.with("PATH="+m.dir+"/"+prefix+"/bin:"+m.dir+"/tools", "XDG_DATA_DIRS="+m.dir+"/"+prefix+"/share", "TERM=xterm")
	}
	runsAJob := func(m *machine) {
		t.Helper()
		m.sh(`muster --version; muster-head --version; muster-node --version`, `(?s)muster version .*commit \w{12}\).*head version .*node version `)
		example := m.sh(`muster up --nodes 2 --simulate-gpus 1 | cat`).Prints(`muster run .*`)
		m.sh(example, `rank 0 has GPU 0 of node-0`, `rank 1 has GPU 0 of node-1`)
	}

	installed := at("my prefix")
	runsAJob(installed)
	installed.sh(`node; printf 'a\nb\n' | head -n 1; echo c | head; head --help`, `^the other node\na\nc\nA head keeps`)
	installed.sh(`user/program`, `^2 nodes <nil>`)
	installed.sh(`muster run --detach --name sleeper sleep 600`)
	for shell, script := range completers {
		m.write("complete", script)
		for typed, want := range map[string]string{"muster snaps": "snapshot", "muster job stop sl": "sleeper", "muster run --max-r": "--max-restarts"} {
			// On a busy machine, completion may give up on the cluster.
			m.eventually(shell+" to complete "+typed, func() bool { return strings.Contains(installed.sh(shell+` complete '`+typed+`'`).Output(), want) })
		}
	}
	installed.sh(`muster down`)
	installed.sh(`muster __complete job stop ''`, `^:4\n`)

	at("nowhere").sh(`cd dist; sha256sum -c SHA256SUMS; tar -xzf muster-*.tar.gz -C ..; cd ..; muster-*/deploy/install '~/opt'; muster-*/deploy/install opt`, `\.tar\.gz: OK`)
	unpacked := strings.TrimSpace(m.sh(`echo muster-*`).Output())
	for _, prefix := range []string{unpacked, "opt"} {
		runsAJob(at(prefix))
		at(prefix).sh(`muster down`)
	}
	m.with("PATH="+m.dir+"/opt/bin:"+m.dir+"/"+unpacked+"/bin:"+m.dir+"/opt/bin:"+m.dir+"/tools").sh(`echo through two installs | head`, `^through two installs`)
	if left := m.survivors(); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}

	// A build on another distribution may need less than the manual says, but never more.
	promised := regexp.MustCompile(`glibc (\d+\.\d+)`).FindStringSubmatch(source(t, "docs/install.md"))[1]
	needed := m.sh(`cat ` + unpacked + `/PLATFORM`).Prints(`glibc (\S+) or later`)
	m.sh(`printf '%s\n' ` + needed + ` ` + promised + ` | sort -VC`)
	m.sh(`objdump -p ` + unpacked + `/bin/muster* | awk '/NEEDED/ && $2 !~ /^(lib(c|dl|pthread|resolv)\.so|ld-linux)/ { print; exit 1 }'`)
}

// It builds the checkout, which `make lint` has compiled for macOS already.
func TestInstallBuildsForMacOS(t *testing.T) {
	out := filepath.Join(t.TempDir(), "muster")
	kind := build(t, checkout(t, ""), `CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o `+out+` ./cmd/muster && od -An -N4 -tx1 `+out)
	if !strings.Contains(kind, "cf fa ed fe") {
		t.Errorf("the program begins with %s, which is not Mach-O", kind)
	}
}
