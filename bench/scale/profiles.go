package main

import (
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// url returns that of the HTTP listener, from the log of the latest start.
func (d *daemon) url() string {
	urls := regexp.MustCompile(`serving HTTP.*"url": "([^"]+)"`).FindAllSubmatch(get(os.ReadFile(d.log)), -1)
	if len(urls) == 0 {
		log.Fatalf("%s serves no HTTP; see %s", d.name, d.log)
	}
	return string(urls[len(urls)-1][1])
}

// profile returns one number from a profile.
func (d *daemon) profile(name, pattern string) float64 {
	request := get(http.NewRequestWithContext(ctx, http.MethodGet, d.url()+"/debug/pprof/"+name, nil))
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true // An open connection would count among the goroutines.
	response, err := http.DefaultClient.Do(request)
	must(err)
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
