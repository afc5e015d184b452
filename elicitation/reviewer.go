package elicitation

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpmoor/mcpmoor/internal/panics"
)

// A Reviewer answers questions, by itself or by asking a person. It returns
// the zero Response to abstain. Review may be called concurrently, and should
// return when its context ends.
type Reviewer interface {
	Review(context.Context, *Request) (Response, error)
}

// ReviewerFunc makes a function a [Reviewer].
type ReviewerFunc func(context.Context, *Request) (Response, error)

// Review calls f.
func (f ReviewerFunc) Review(ctx context.Context, req *Request) (Response, error) { return f(ctx, req) }

// Ask puts one question to who, guarded against its faults. A panic or an
// unknown action is an error, and an error comes with the zero Response. When
// ctx ends, Ask returns an error that matches ctx.Err() and its cause, even if
// who carries on. A Remember that was not offered is dropped. A nil who abstains.
//
// Ask does not look at the content: see [Request.Validate].
func Ask(ctx context.Context, who Reviewer, req *Request) (Response, error) {
	if ctx.Err() != nil {
		return Response{}, ended(ctx)
	}
	if who == nil {
		return Response{}, nil
	}
	var (
		r    Response
		err  = errors.New("the reviewer exited without returning")
		own  = *req
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		r, err = panics.GuardValue(nil, "the reviewer", func() (Response, error) { return who.Review(ctx, &own) })
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return Response{}, ended(ctx)
	case err != nil:
		return Response{}, err
	case r.Action == "":
		return Response{}, nil
	case !r.Action.answers():
		return Response{}, fmt.Errorf("%w: unknown action %.40q", ErrInvalidAnswer, r.Action)
	}
	return req.honoured(r), nil
}

// ended returns an error that matches both ctx.Err() and ctx's cause.
func ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}
