// Package dashboard is the page that shows a cluster, its login, and the streams that keep it current.
// Any head serves it, and asks the leader. It changes nothing, and does nothing while nobody watches.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/muster/muster/internal/mux"
)

//go:embed page
var files embed.FS

// Config says how the dashboard is reached, and how it reaches its cluster.
type Config struct {
	// Listener is the URL of the head's HTTP listener.
	Listener string
	// URL, if set, is where browsers reach that. It comes from ParseURL.
	URL *url.URL
	// Head is the address of this head.
	Head   string
	Token  string
	Dialer mux.Dialer
	// Leader returns the address of the leader, or else perhaps why this head cannot know one.
	Leader func() (address, cause string)
}

// A Dashboard is an http.Handler. Its goroutines end with its requests.
type Dashboard struct {
	http.Handler
	config Config
	// page is where links lead, and names are the hosts that it answers to beside its own IP addresses.
	page            string
	names           []string
	links, sessions grants
	streams         chan struct{}
}

// New returns a dashboard that nobody is logged in to.
func New(config Config) (*Dashboard, error) {
	listener, err := ParseURL(config.Listener)
	if err != nil {
		return nil, err
	}
	d := &Dashboard{
		config: config, page: listener.String(), names: []string{"localhost", listener.Hostname()},
		links: grants{life: linkLife}, sessions: grants{life: sessionLife}, streams: make(chan struct{}, maxStreams),
	}
	if config.URL != nil {
		d.page, d.names = config.URL.String(), append(d.names, config.URL.Hostname())
	}
	page, err := fs.Sub(files, "page")
	if err != nil {
		return nil, err
	}
	cluster := &feed{run: d.gather}
	routes := http.NewServeMux()
	routes.Handle("GET /{$}", http.FileServerFS(page))
	routes.Handle("GET /{file}", http.FileServerFS(page))
	routes.HandleFunc("POST /api/login", d.login)
	routes.HandleFunc("POST /api/logout", d.loggedIn(d.logout))
	routes.HandleFunc("GET /api/cluster", d.loggedIn(d.streaming(cluster.serve)))
	routes.HandleFunc("GET /api/selection", d.loggedIn(d.streaming(d.serveSelection)))
	d.Handler = d.guard(routes)
	return d, nil
}
