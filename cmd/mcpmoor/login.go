package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/oauth"
)

type loginJSON struct {
	Server   string `json:"server"`
	LoggedIn bool   `json:"loggedIn"`
}

func (a *app) login(ctx context.Context, operands []string) error {
	if a.loginTimeout < 0 {
		return usagef("--timeout cannot be negative")
	}
	server := operands[0]
	h, err := a.openOne(ctx, server)
	if err != nil {
		return err
	}
	defer h.close()

	shown := make(chan struct{})
	err = h.Login(ctx, server, &oauth.LoginOptions{
		Scopes:  a.scopes,
		Timeout: a.loginTimeout,
		Open: func(ctx context.Context, url string) error {
			a.showLoginURL(server, url)
			close(shown)
			if a.noBrowser {
				return nil
			}
			// The person can still open the URL, so this failure ends nothing.
			if err := openBrowser(ctx, url); err != nil {
				a.notef("cannot open a browser: %v", err)
			}
			return nil
		},
		Paste: func(ctx context.Context, _ string) (string, error) {
			select {
			case <-shown:
				return a.readPastedURL(ctx)
			case <-ctx.Done():
				return "", ctx.Err()
			}
		},
	})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(loginJSON{server, true})
	}
	a.printf("Logged in to %s.", server)
	return nil
}

func (a *app) showLoginURL(server, url string) {
	fmt.Fprintf(a.stderr, "To log in to %s, open:\n\n  %s\n\n", termtext.Line(server), termtext.Line(url))
	fmt.Fprintln(a.stderr, "If the browser is on another machine, paste here the address at which it ends up.")
}

// readPastedURL returns the first line that could be a callback, so that a
// stray key does not spend the one try.
func (a *app) readPastedURL(ctx context.Context) (string, error) {
	for {
		line, err := a.console.ReadLine(ctx, "")
		switch line = strings.TrimSpace(line); {
		case err != nil:
			return "", err
		case strings.Contains(line, "code=") || strings.Contains(line, "error="):
			return line, nil
		case line != "":
			a.notef("that is not the address after a login, which has code= in it")
		}
	}
}

func (a *app) logout(ctx context.Context, operands []string) error {
	server := operands[0]
	h, err := a.openOne(ctx, server)
	if err != nil {
		return err
	}
	defer h.close()
	if err := h.Logout(ctx, server); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(loginJSON{server, false})
	}
	a.printf("Logged out of %s.", server)
	return nil
}
