//go:build faults

package e2e

import (
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/internal/auth"
)

// httpRoutes returns the paths that package web serves.
var httpRoutes = sync.OnceValue(func() (paths []string) {
	for _, match := range regexp.MustCompile(`\.Handle(?:Func)?\("[A-Z ]*(/[^"]+)"`).FindAllSubmatch(must(os.ReadFile("../../../internal/observe/web/routes.go")), -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
})

func (s *site) isHTTP(l listener) bool {
	return slices.ContainsFunc(s.daemons, func(p *process) bool { return strings.Contains(p.Output(), `"url": "http://`+l.address+`"`) })
}

// needsABearer takes a route for one of the cluster token's alone, unless it is named here.
func (s *site) needsABearer(l listener) []string {
	if !slices.Contains(httpRoutes(), "/metrics") {
		s.t.Fatalf("the source has only the routes %q", httpRoutes())
	}
	for _, path := range httpRoutes() {
		for _, token := range []string{"", auth.NewToken(), s.keys.MetricsToken(), s.token} {
			want := http.StatusUnauthorized
			if path == "/healthz" || path == "/readyz" || token == s.token || path == "/metrics" && token == s.keys.MetricsToken() {
				want = http.StatusOK
			}
			body := s.answers("http://"+l.address+path+"?seconds=1", token, want)
			if strings.Contains(body, s.token) || strings.Contains(body, s.keys.MetricsToken()) {
				s.t.Errorf("%v shows a token at %s", l, path)
			}
		}
	}
	return httpRoutes()
}
