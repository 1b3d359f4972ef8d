package dashboard

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// policy lets the page load only its own files, and no script turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var headers = map[string]string{
	"Content-Security-Policy":      policy,
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin", // With no-referrer, a browser would hide the Origin of a POST too.
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
}

// ParseURL checks the address at which an operator says that browsers reach the dashboard.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%q is not a URL such as https://muster.example.com", text)
	} else if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("give only a scheme, a host, and perhaps a port and a path")
	}
	// As a browser writes an origin.
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	u.Path = strings.TrimSuffix(u.Path, "/") + "/"
	return u, nil
}

// guard refuses requests that another site has made a browser send.
func (d *Dashboard) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		switch {
		case !d.ownHost(r):
			http.Error(w, "the dashboard does not answer to this name: start the head with --dashboard-url, or use the address that `muster dashboard` prints", http.StatusForbidden)
		case !d.ownOrigin(r):
			http.Error(w, "the dashboard does not answer other sites", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// ownHost defeats DNS rebinding, which needs a name of the attacker's. It ignores the port, which a tunnel changes.
func (d *Dashboard) ownHost(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	ip := net.ParseIP(host)
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ip.IsLoopback() || ok && local.IP.Equal(ip) {
		return true
	}
	return slices.ContainsFunc(d.names, func(name string) bool { return strings.EqualFold(name, host) })
}

func (d *Dashboard) ownOrigin(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		scheme := "http://"
		if r.TLS != nil {
			scheme = "https://"
		}
		return strings.EqualFold(origin, scheme+r.Host) || d.config.URL != nil && origin == d.config.URL.Scheme+"://"+d.config.URL.Host
	}
	// A link on another site may lead to the page, which holds no data.
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "" || site == "none" || site == "same-origin" || r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Mode") == "navigate"
}
