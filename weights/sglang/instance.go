package sglang

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/muster/muster/transport"
)

// maxReply has room for the checksums of some 400,000 tensors.
const maxReply = 64 << 20

// An Instance is a running SGLang server.
type Instance struct {
	// URL is where the server itself listens, such as http://10.0.0.5:30000 or
	// http://[fd00::5]:30000. A router in front of it will not do.
	URL string
	// APIKey is the server's --api-key, if it has one.
	APIKey string
	// AdminKey is its --admin-api-key, without which SGLang 1.0 moves no weights. The default is APIKey.
	AdminKey string
	// Client makes the calls. The default uses no proxy, and follows no redirect.
	Client *http.Client
}

// direct keeps no connections: SGLang closes an idle one after 5 s, and a POST that
// crossed that close could not be tried again. Its probes find a silent host in 20 s.
var direct = &http.Client{
	Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: (&net.Dialer{
			Timeout:         20 * time.Second,
			KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3},
		}).DialContext,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A server is an Instance whose URL is sound.
type server struct {
	Instance
	url *url.URL
}

// fields are the body of a request.
type fields map[string]any

func newServer(instance Instance) (*server, error) {
	parsed, err := url.Parse(instance.URL)
	switch {
	case err == nil && parsed.User != nil:
		return nil, fmt.Errorf("the URL %s has a user in it; give keys as APIKey and AdminKey", parsed.Redacted())
	case err != nil, parsed.Scheme != "http" && parsed.Scheme != "https", parsed.Hostname() == "", parsed.RawQuery != "",
		strings.Contains(parsed.Hostname(), ":") && !strings.HasPrefix(parsed.Host, "["):
		return nil, fmt.Errorf("%q is not the URL of an SGLang server, such as http://10.0.0.5:30000 or http://[fd00::5]:30000", instance.URL)
	}
	parsed.Path = strings.TrimRight(parsed.Path, "/")
	return &server{instance, parsed}, nil
}

func (s *server) String() string { return "SGLang at " + s.url.String() }

// get reads a route that takes the API key.
func (s *server) get(ctx context.Context, route string, reply any) error {
	return s.call(ctx, http.MethodGet, route, s.APIKey, nil, reply)
}

// post calls a route that takes the admin key. Reply may be nil.
func (s *server) post(ctx context.Context, route string, request fields, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return s.call(ctx, http.MethodPost, route, cmp.Or(s.AdminKey, s.APIKey), body, reply)
}

func (s *server) call(ctx context.Context, method, route, key string, body []byte, reply any) error {
	status, answer, err := s.roundTrip(ctx, method, route, key, body)
	switch {
	case err == nil:
		err = decode(status, answer, reply)
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	default:
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		err = fmt.Errorf("%w: %w", transport.ErrPeerLost, err)
	}
	if err != nil {
		return fmt.Errorf("%v: /%s: %w", s, route, err)
	}
	return nil
}

func (s *server) roundTrip(ctx context.Context, method, route, key string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url.JoinPath(route).String(), bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := cmp.Or(s.Client, direct).Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return response.StatusCode, answer, err
}

func decode(status int, answer []byte, reply any) error {
	var verdict struct {
		Success *bool
		Message string
	}
	_ = json.Unmarshal(answer, &verdict) // Some routes answer in plain text.
	if status != http.StatusOK || verdict.Success != nil && !*verdict.Success {
		return &refusal{status, cmp.Or(verdict.Message, strings.TrimSpace(string(answer)))}
	}
	if reply != nil {
		if err := json.Unmarshal(answer, reply); err != nil {
			return fmt.Errorf("the reply %.80q is not SGLang's: %w", answer, err)
		}
	}
	return nil
}

// A refusal is an HTTP error, or a reply with `success: false`.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("%v with status %d: %.2000s", ErrRefused, r.status, r.message)
	if r.status == http.StatusUnauthorized {
		text += "; set APIKey and AdminKey to the server's --api-key and --admin-api-key"
	}
	return text
}

func (r *refusal) Unwrap() error { return ErrRefused }

// lacksRoute reports whether err is from a version of SGLang that has no such route.
func lacksRoute(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == http.StatusNotFound
}

// says reports whether err is a refusal with these words. SGLang's have no codes.
func says(err error, words string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && strings.Contains(r.message, words)
}
