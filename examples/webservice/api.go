package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// state returns what the page shows. If the page already has that version, it
// first waits for a change.
func (s *site) state(w http.ResponseWriter, r *http.Request, c *conversation) error {
	if version, changed := c.watch(); version == r.FormValue("after") {
		select {
		case <-changed:
		case <-time.After(25 * time.Second):
		case <-s.stopped:
		case <-r.Context().Done():
		}
	}
	view, err := viewOf(r.Context(), c)
	if err != nil {
		return err
	}
	return reply(w, view)
}

// call runs a tool, where an agent would run what its model asks for. The request
// stays open while the call's questions are answered; leaving the page cancels it.
func (s *site) call(w http.ResponseWriter, r *http.Request, c *conversation) error {
	var body struct {
		Name      string
		Arguments json.RawMessage
	}
	if err := decode(r, &body); err != nil {
		return err
	}
	res, err := c.CallTool(r.Context(), &mcpruntime.Call{Name: body.Name, Arguments: body.Arguments})
	if err != nil {
		return err
	}
	return reply(w, resultView{Text: res.Text(), Failure: mcpruntime.ErrorKind(res.Err)})
}

func (s *site) answer(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	var body struct {
		ID       string
		Action   elicitation.Action
		Content  json.RawMessage
		Remember elicitation.Remember
		Extent   elicitation.Extent
	}
	if err := decode(r, &body); err != nil {
		return err
	}
	return c.questions.Answer(c.owner(), body.ID, elicitation.Response{Action: body.Action, Content: body.Content, Remember: body.Remember, Extent: body.Extent})
}

func (s *site) revoke(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	defer c.touch()
	return c.Revoke(r.Context(), r.PathValue("id"))
}

func (s *site) login(w http.ResponseWriter, r *http.Request, c *conversation) error {
	server := r.PathValue("server")
	address, err := c.BeginLogin(r.Context(), server, &oauth.LoginOptions{RedirectURL: s.public.JoinPath("callback", server).String()})
	if err != nil {
		return err
	}
	return reply(w, struct{ URL string }{address})
}

// callback may run on any replica. It works only for the user who began the login.
func (s *site) callback(w http.ResponseWriter, r *http.Request, c *conversation) error {
	if err := c.CompleteLogin(r.Context(), r.PathValue("server"), r.URL.String()); err != nil {
		return err
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
	return nil
}

func (s *site) logout(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	return c.Logout(r.Context(), r.PathValue("server"))
}

// reconnect starts a server that is down, and leaves a working one alone.
func (s *site) reconnect(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	return c.WaitForServer(r.Context(), r.PathValue("server"))
}

// decode reads to the end, since only then does net/http notice a browser that leaves.
func decode[T any](r *http.Request, body *T) error {
	data, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(data, body)
	}
	if err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	return nil
}
