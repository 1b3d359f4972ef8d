//go:build faults

package e2e

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// dashboardRoutes returns the patterns that package dashboard serves, as in "GET /api/cluster".
var dashboardRoutes = sync.OnceValue(func() (patterns []string) {
	for _, match := range regexp.MustCompile(`\.Handle(?:Func)?\("([^"]+)"`).FindAllSubmatch(must(os.ReadFile("../../../internal/head/dashboard/dashboard.go")), -1) {
		patterns = append(patterns, string(match[1]))
	}
	return patterns
})

// needsASession takes a route of the dashboard for one that only a login opens, unless it is named here. Not even the token does.
func (s *site) needsASession(l listener) []string {
	if s.daemons[0].url() != "http://"+l.address {
		return nil
	} else if !slices.Contains(dashboardRoutes(), "GET /api/cluster") {
		s.t.Fatalf("the source has only the routes %q", dashboardRoutes())
	}
	pageFiles := map[string]string{"GET /{$}": "GET /", "GET /{file}": "GET /main.js"}
	for _, route := range dashboardRoutes() {
		browser := &http.Client{Jar: must(cookiejar.New(nil)), Transport: &http.Transport{DisableKeepAlives: true}}
		ask := func(route, body, key string, opens bool) string {
			method, path, _ := strings.Cut(route, " ")
			request := must(http.NewRequestWithContext(s.t.Context(), method, "http://"+l.address+path, strings.NewReader(body)))
			request.Header = http.Header{"Authorization": {"Bearer " + s.token}, "Muster-Key": {key}}
			response, err := browser.Do(request)
			if err != nil {
				s.t.Fatal(err)
			}
			defer response.Body.Close()
			if code := response.StatusCode; opens && code/100 != 2 || !opens && code != http.StatusUnauthorized {
				s.t.Errorf("%s gave %d, where it should open: %v", route, code, opens)
			}
			if route != "POST /api/login" {
				return "" // A stream has no end.
			}
			return string(must(io.ReadAll(response.Body)))
		}
		if file, open := pageFiles[route]; open {
			ask(file, "", "", true)
			continue
		}
		ask(route, s.token, s.token, false)
		key := ask("POST /api/login", s.start("muster dashboard").exits(0).Prints(`#login=(\w+)`), "", true)
		if route != "POST /api/login" {
			ask(route, "", "", false)
			ask(route, "", key, true)
		}
	}
	return dashboardRoutes()
}
