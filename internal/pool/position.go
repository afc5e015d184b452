package pool

import (
	"time"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/paused"
)

// Position lets an exchange stop where it would wait, and another go on from
// there. Do starts from it and keeps it up to date. An exchange that stops fails
// with errkind.ErrPaused.
//
// It stops at a round once every question has been tried, if the Answerer returned
// errkind.ErrPaused for any. That is allowed for a Question whose CanWait is set.
type Position struct {
	// Round is the request for input that is being answered, or nil.
	Round *paused.Round
	// Task is the task that is being followed. It is nil once that has ended, or been cancelled.
	Task *paused.Task
	// PollAfter is set when the exchange stopped to wait for its Task.
	PollAfter time.Duration

	// StopAtTask stops it in place of sleeping between polls, and StopAtRounds at
	// each round, before anything is answered.
	StopAtTask, StopAtRounds bool
	// Answered says that Round has all the responses that it will get.
	Answered bool
	// BeforeSend, if set, must agree to each sending of the request itself. Its
	// error must have a kind.
	BeforeSend func() error
}

var errStopped = errkind.Errorf(errkind.ErrPaused, "the call is paused")
