package main

import (
	"errors"
	"net/http"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// The library's errors are for developers and models, and may name an address
// inside the service. They go to the log, and the person gets these words.

// A userError is a refusal that the person is shown as it is.
type userError struct {
	status  int
	message string
}

func (e *userError) Error() string { return e.message }

var (
	errSignedOut   = &userError{http.StatusUnauthorized, "You are not signed in. Reload the page."}
	errUnreadable  = &userError{http.StatusBadRequest, "That could not be read. Check what you typed, and that it is not too long."}
	errGone        = &userError{http.StatusNotFound, "That is no longer there."}
	errAnswered    = &userError{http.StatusConflict, "This question is no longer open."}
	errFull        = &userError{http.StatusServiceUnavailable, "The service is full. Try again later."}
	errUnavailable = &userError{http.StatusServiceUnavailable, "That is not possible at the moment. Try again shortly."}
)

func forPerson(err error) *userError {
	if refusal, ok := errors.AsType[*userError](err); ok {
		return refusal
	}
	if errors.Is(err, mcpruntime.ErrNotFound) || errors.Is(err, pause.ErrNotFound) {
		return errGone
	}
	return errUnavailable
}

func invalidAnswer(problem string) string {
	return "Please check your answer: " + strings.TrimPrefix(problem, elicitation.ErrInvalidAnswer.Error()+": ")
}

// An outcome is how a call ended. Failure is empty, or names the kind of failure.
type outcome struct{ Text, Failure string }

var (
	expired     = &outcome{"The call was left too long, and has expired. If you had allowed it, it may have run.", "expired"}
	interrupted = &outcome{"The call was interrupted, and may or may not have run. Check before you run it again.", "outcome_unknown"}
)

func cancelled(mayHaveRun bool) *outcome {
	if mayHaveRun {
		return &outcome{"You cancelled the call after it had begun. It may have had an effect.", "cancelled"}
	}
	return &outcome{"You cancelled the call. It did not run.", "cancelled"}
}

func outcomeOf(res *mcpruntime.Result) *outcome {
	kind := mcpruntime.ErrorKind(res.Err)
	denied, _ := errors.AsType[*mcpruntime.DeniedError](res.Err)
	var text string
	switch {
	case kind == "" || kind == "tool_error": // The tool's own words.
		text = res.Text()
	case kind == "invalid_arguments":
		text = "Please check what you entered: " + strings.TrimPrefix(res.Text(), "invalid arguments for "+res.Name+": ")
	case denied != nil && denied.Denial == mcpruntime.DeniedDeclined:
		text = "You denied the call. It did not run."
	case denied != nil && denied.Denial == mcpruntime.DeniedChanged:
		text = "The tool changed while the call was waiting, so it was stopped. Run it again."
	case denied != nil:
		text = "The call was not allowed."
	case kind == "login_required":
		text = "Sign in to this server, and try again."
	case kind == "not_found":
		text = "This tool is no longer offered."
	case kind == "timeout" && res.MayHaveRun:
		text = "The server did not answer in time. The call may have had an effect."
	case kind == "too_large":
		text = "The server's answer was too large to show."
	case kind == "server_error":
		text = "The server reported a problem with this call."
	case kind == "outcome_unknown" || kind == "stopped" && res.MayHaveRun:
		return interrupted
	default:
		kind, text = "unavailable", "The call could not be sent. Try again shortly."
	}
	return &outcome{text, kind}
}

// needsAnOperator reports whether a call's failure is more than the person's own business.
func needsAnOperator(err error) bool {
	switch mcpruntime.ErrorKind(err) {
	case "", "paused", "denied", "tool_error", "invalid_arguments", "login_required", "not_found":
		return false
	}
	return true
}
