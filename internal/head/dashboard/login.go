package dashboard

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/muster/muster/internal/pb"
)

// A session's secret has two halves. Scripts cannot read the one in the cookie, but a browser sends that to every
// port of the host. The other is kept in the page's storage, which is one port's alone, and comes in this header.
const keyHeader = "Muster-Key"

const loginHint = "run `muster dashboard`, and open the link that it prints"

// Link returns a way to log in once. The secret goes into the link's fragment, which a browser
// sends nowhere: so it is in no Referer or proxy's log, and a preview's GET does not spend it.
func (d *Dashboard) Link() *pb.DashboardLink {
	secret := newSecret()
	d.links.add(secret)
	return &pb.DashboardLink{Page: d.page, Secret: secret, LifeSeconds: uint32(linkLife.Seconds())}
}

// login trades the secret of a link, in the body, for a session. The answer is the session's key.
func (d *Dashboard) login(w http.ResponseWriter, r *http.Request) {
	secret, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 256))
	if err != nil || !d.links.spend(string(secret)) {
		http.Error(w, "this link has been used, has expired, or is another head's: "+loginHint, http.StatusUnauthorized)
		return
	}
	cookie, key := sessionCookie(r), newSecret()
	cookie.Value, cookie.MaxAge = newSecret(), int(sessionLife.Seconds())
	d.sessions.add(cookie.Value + " " + key)
	http.SetCookie(w, cookie)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, key) // If the browser has gone, the session expires unused.
}

func (d *Dashboard) logout(w http.ResponseWriter, r *http.Request) {
	d.sessions.spend(sessionSecret(r))
	cookie := sessionCookie(r)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
}

// loggedIn serves only a session, and ends the request with it.
func (d *Dashboard) loggedIn(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		session := d.sessions.find(sessionSecret(r))
		if session == nil {
			http.Error(w, "not logged in: "+loginHint, http.StatusUnauthorized)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(session, cancel)()
		serve(w, r.WithContext(ctx))
	}
}

// sessionCookie is named for the port that the browser dials, so that two dashboards on one host keep their own.
func sessionCookie(r *http.Request) *http.Cookie {
	return &http.Cookie{
		Name: "muster-" + cmp.Or((&url.URL{Host: r.Host}).Port(), "session"), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	}
}

func sessionSecret(r *http.Request) string {
	cookie, err := r.Cookie(sessionCookie(r).Name)
	if err != nil {
		return ""
	}
	return cookie.Value + " " + r.Header.Get(keyHeader)
}
