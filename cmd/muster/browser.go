package main

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// openBrowser goes by way of a file that only this user can read, since others can read a command's arguments.
// The file stays, as the browser reads it at a time of its own, and holds a link that is spent by then.
func openBrowser(link string) error {
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	dir, err := os.UserCacheDir()
	page := filepath.Join(dir, "muster", "dashboard.html")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(page), 0o700)
	}
	if err == nil {
		err = os.WriteFile(page, fmt.Appendf(nil, `<!doctype html><meta http-equiv="refresh" content="0;url=%s">`, html.EscapeString(link)), 0o600)
	}
	if err == nil {
		err = launch(exec.Command(cmp.Or(os.Getenv("BROWSER"), opener), page))
	}
	if err != nil {
		return fmt.Errorf("cannot open a browser: %w; open the link yourself, or set BROWSER", err)
	}
	return nil
}

// launch reports a failure that comes at once. An opener that becomes the browser is left to outlive the command.
func launch(opener *exec.Cmd) error {
	if err := opener.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- opener.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(2 * time.Second):
		return nil
	}
}
