package main

import (
	"context"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
)

// profile returns one number from a profile. The daemon was built with the tag "profiles".
func (d *daemon) profile(name, pattern string) float64 {
	unix := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.profiles)
	}}
	response, err := (&http.Client{Transport: unix}).Get("http://daemon/debug/pprof/" + name)
	if err != nil {
		log.Fatalf("%s serves no profiles; `make bench-scale` builds one that does: %v", d.name, err)
	}
	defer response.Body.Close()
	return get(strconv.ParseFloat(string(regexp.MustCompile(pattern).FindSubmatch(get(io.ReadAll(response.Body)))[1]), 64))
}

func (d *daemon) goroutines() float64 { return d.profile("goroutine?debug=1", `total (\d+)`) }

// heap is what is in use after a collection.
func (d *daemon) heap() float64 { return d.profile("heap?debug=1&gc=1", `# HeapAlloc = (\d+)`) }

// disk is the size of the files in its folder.
func (d *daemon) disk() (bytes float64) {
	_ = filepath.Walk(d.dir, func(_ string, info fs.FileInfo, err error) error { // Files come and go meanwhile.
		if err == nil {
			bytes += float64(info.Size())
		}
		return nil
	})
	return bytes
}
