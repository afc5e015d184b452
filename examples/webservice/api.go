package main

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// No handler waits for a person or for a tool. The page asks for the state every
// second, and sees there what became of a call.

func (s *site) state(w http.ResponseWriter, r *http.Request, c *conversation) error {
	view, err := viewOf(r.Context(), c)
	if err != nil {
		return err
	}
	return reply(w, view)
}

func (s *site) call(w http.ResponseWriter, r *http.Request, c *conversation) error {
	var body struct {
		Name      string
		Arguments json.RawMessage
	}
	if err := decode(r, &body); err != nil {
		return err
	}
	id, err := c.start(r.Context(), body.Name, body.Arguments)
	if err != nil {
		return err
	}
	return reply(w, struct{ ID string }{id})
}

// An answer cannot ask for elicitation.RememberSession: only one replica would
// know of that approval, and no other could revoke it.
type answer struct {
	Action  elicitation.Action
	Content json.RawMessage `json:",omitempty"`
	Always  bool
	Extent  elicitation.Extent
}

func (a answer) response() elicitation.Response {
	response := elicitation.Response{Action: a.Action, Content: a.Content}
	if a.Always {
		response.Remember, response.Extent = elicitation.RememberAlways, a.Extent
	}
	return response
}

func (s *site) answer(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	var body answer
	if err := decode(r, &body); err != nil {
		return err
	}
	return c.answer(r.Context(), r.PathValue("call"), r.PathValue("question"), body)
}

func (s *site) cancel(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	return c.cancel(r.Context(), r.PathValue("call"))
}

func (s *site) revoke(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	return c.Revoke(r.Context(), r.PathValue("approval"))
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
// It always ends on the page, which has the words for a failure.
func (s *site) callback(w http.ResponseWriter, r *http.Request) {
	c, err := s.conversationFor(r)
	if err == nil {
		err = c.CompleteLogin(r.Context(), r.PathValue("server"), r.URL.String())
	}
	page := "/"
	if r.FormValue("error") == "access_denied" {
		page = "/?sign-in=declined"
	} else if err != nil {
		s.log.Warn("a sign-in failed", "error", err)
		page = "/?sign-in=failed"
	}
	http.Redirect(w, r, page, http.StatusSeeOther)
}

func (s *site) logout(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	return c.Logout(r.Context(), r.PathValue("server"))
}

// reconnect starts a server that is down, and leaves a working one alone.
func (s *site) reconnect(_ http.ResponseWriter, r *http.Request, c *conversation) error {
	return c.WaitForServer(r.Context(), r.PathValue("server"))
}

func decode[T any](r *http.Request, body *T) error {
	if data, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(data, body) != nil {
		return errUnreadable
	}
	return nil
}
