package dashboard

import (
	"bufio"
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/mux"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is the dashboard of a head that has no leader.
type site struct {
	*Dashboard
	t      *testing.T
	server *httptest.Server
}

func newSite(t *testing.T) site {
	public, err := ParseURL("https://Muster.Example.com:443/gpus")
	if err != nil {
		t.Fatal(err)
	}
	d, err := New(Config{
		Listener: "http://127.0.0.1:7401", URL: public, Head: "127.0.0.1:1", Token: "too short to dial with", Dialer: mux.Dialer{Network: mux.OS{}},
		Leader: func() (string, string) { return "", "it is alone" },
	})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	return site{d, t, server}
}

type reply struct {
	status int
	header http.Header
	body   *bufio.Reader
}

// request takes a line such as "GET /", and headers such as "Host: a".
func (s site) request(line, body string, headers ...string) reply {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	ctx, cancel := context.WithCancel(s.t.Context())
	request, err := http.NewRequestWithContext(ctx, method, s.server.URL+path, strings.NewReader(body))
	s.t.Cleanup(cancel)
	if err != nil {
		s.t.Fatal(err)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
	response, err := s.server.Client().Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { response.Body.Close() })
	return reply{response.StatusCode, response.Header, bufio.NewReader(response.Body)}
}

func (s site) expect(status int, line, body string, headers ...string) reply {
	s.t.Helper()
	got := s.request(line, body, headers...)
	if got.status != status {
		s.t.Fatalf("%s with %q gave %d, want %d", line, headers, got.status, status)
	}
	return got
}

// logIn returns the two headers of a session.
func (s site) logIn() (cookie, key string) {
	got := s.expect(200, "POST /api/login", s.Link().Secret)
	text, _ := io.ReadAll(got.body)
	cookie, _, _ = strings.Cut(got.header.Get("Set-Cookie"), ";")
	return "Cookie: " + cookie, keyHeader + ": " + string(text)
}

func TestALinkServesOnce(t *testing.T) {
	s := newSite(t)
	link := s.Link()
	if link.Page != "https://muster.example.com/gpus/" {
		t.Errorf("the link leads to %s", link.Page)
	}
	for _, wrong := range []string{"", " ", link.Secret[1:], link.Secret + strings.Repeat(" ", 1000)} {
		s.expect(401, "POST /api/login", wrong)
	}
	s.expect(405, "GET /api/login", link.Secret)
	s.expect(403, "POST /api/login", link.Secret, "Origin: http://elsewhere.example")
	cookie, err := http.ParseSetCookie(s.expect(200, "POST /api/login", link.Secret, "Origin: https://muster.example.com").header.Get("Set-Cookie"))
	if err != nil || !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteStrictMode || cookie.MaxAge != 12*3600 {
		t.Errorf("the cookie is %v (%v)", cookie, err)
	}
	s.expect(401, "POST /api/login", link.Secret)
}

func TestDataNeedsBothHalvesOfASession(t *testing.T) {
	s := newSite(t)
	cookie, key := s.logIn()
	_, otherKey := s.logIn()
	for _, route := range []string{"GET /api/cluster", "GET /api/selection?owner=a", "POST /api/logout"} {
		for _, headers := range [][]string{nil, {cookie}, {key}, {cookie, otherKey}, {"Authorization: Bearer " + s.config.Token}} {
			s.expect(401, route, "", headers...)
		}
	}
	for _, route := range []string{"POST /", "PUT /main.js", "DELETE /api/cluster", "POST /api/selection"} {
		s.expect(405, route, "", cookie, key)
	}
	stream := s.expect(200, "GET /api/cluster", "", cookie, key).body
	for line := ""; !strings.Contains(line, "has no leader: it is alone"); {
		var err error
		if line, err = stream.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	s.expect(204, "POST /api/logout", "", cookie, key)
	if _, err := io.Copy(io.Discard, stream); err != nil { // It ends with its session.
		t.Error(err)
	}
	s.expect(401, "GET /api/cluster", "", cookie, key)
}

func TestForeignHostsAndOriginsAreRefused(t *testing.T) {
	s := newSite(t)
	for headers, status := range map[string]int{
		"Host: localhost:9000|Origin: http://localhost:9000": 200,
		"Host: [::1]:9000": 200,
		"Host: muster.example.com|Origin: https://muster.example.com":      200,
		"Host: 127.0.0.1:7401|Origin: https://muster.example.com":          200, // A proxy that rewrites Host.
		"Sec-Fetch-Site: cross-site|Sec-Fetch-Mode: navigate":              200,
		"Host: rebound.example:7401|Origin: http://rebound.example:7401":   403,
		"Host: localhost.rebound.example":                                  403,
		"Host: 192.0.2.1:7401":                                             403,
		"Host: localhost:9000|Origin: http://localhost:9001":               403,
		"Host: muster.example.com|Origin: https://muster.example.com:8443": 403,
		"Origin: null": 403,
		"Sec-Fetch-Site: same-site|Sec-Fetch-Mode: no-cors": 403,
	} {
		got := s.expect(status, "GET /", "", strings.Split(headers, "|")...)
		if !strings.Contains(got.header.Get("Content-Security-Policy"), "frame-ancestors 'none'") || got.header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s was answered with %v", headers, got.header)
		}
	}
}

func TestStreamsAreBounded(t *testing.T) {
	s := newSite(t)
	cookie, key := s.logIn()
	for range maxStreams {
		s.expect(200, "GET /api/cluster", "", cookie, key)
	}
	s.expect(503, "GET /api/cluster", "", cookie, key)
}

func TestBadURLsAreRefused(t *testing.T) {
	for _, text := range []string{"muster.example.com", "muster:80", "ftp://a", "https://", "http://me:secret@a", "http://a/?b", "http://a/#b"} {
		if u, err := ParseURL(text); err == nil {
			t.Errorf("%q was taken for %v", text, u)
		}
	}
}

func TestThePageNamesNothingOutsideAndParsesNoMarkup(t *testing.T) {
	names, _ := fs.Glob(files, "page/*")
	if len(names) == 0 {
		t.Fatal("no files")
	}
	for _, name := range names {
		text, _ := files.ReadFile(name)
		source := strings.ReplaceAll(string(text), "http://www.w3.org/2000/svg", "")
		if found := regexp.MustCompile(`https?://\S*|innerHTML|outerHTML|insertAdjacentHTML|DOMParser`).FindString(source); found != "" {
			t.Errorf("%s has %s", name, found)
		}
	}
}
