package mcpruntime

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/paused"
	"github.com/mcpmoor/mcpmoor/internal/pool"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
)

// errWaiting stops a call that is to be paused. It is stored once its hooks have returned.
var errWaiting = errkind.Errorf(ErrPaused, "the call is paused, and will go on when it is resumed; do not make it again")

// pausing is the part of a run that lets it pause, or go on from a pause. Its
// methods are called in this order, and most do nothing special for a nil receiver:
//
//	resume        loads a paused call, if the run is a resumption
//	refusal       ends a resumed call for which no server need be asked
//	begin         notes the call before hooks
//	execute       runs inside the hooks. Each attempt calls relist, beginAttempt,
//	              reserve, and then exchange or beforeHostTool
//	settle        stores the pause, and records how a resumed call ended
//
// A resumed call is committed just before it is sent, and from then on no other
// process can have it, unless it turns out not to have been sent.
type pausing struct {
	run   *run
	calls *paused.Calls
	claim *paused.Claim    // nil unless the call was resumed
	was   *paused.Progress // at that pause; empty for a new call
	held  bool             // it must not be sent, because an earlier call of its reply has paused

	questions  pausedQuestions
	lost       atomic.Bool // the call was cancelled or taken over meanwhile
	inHostTool atomic.Bool
	suspension atomic.Pointer[Suspension]

	// executing guards the rest, since a hook may call next twice at once.
	executing sync.Mutex
	arguments json.RawMessage // before hooks
	next      paused.Progress // what a pause now would store, but for its position and questions
	at        pool.Position
	relisted  bool // the server has listed its tools for this run
	waiting   bool // the execution stopped, to be paused
	committed bool // the claim is taken for good
	sent      bool // this run may have done what must not be done again
}

func newPausing(r *run) *pausing {
	return &pausing{run: r, calls: pausedCallsOf(r.s), was: &paused.Progress{}}
}

func (p *pausing) resumed() bool { return p != nil && p.claim != nil }

// resume makes the run the claimed call, as far as that had come.
func (p *pausing) resume(given *Resumption) error {
	r, c, was := p.run, &p.claim.Record.Call, p.claim.Record.Progress
	p.was, p.next = was, *was
	r.byModel, r.call = c.ByModel, Call{
		ID: c.ID, TurnID: c.TurnID, Server: c.Server, Tool: c.Tool, Arguments: c.Arguments,
		Meta: was.Meta, Model: Model{was.Model, was.ModelSettings},
		Pause: given.Pause, Prompter: given.Prompter, Parent: given.Parent, RelayRounds: was.RelayRounds,
	}
	p.at.Round, p.at.Task = clonePointer(was.Round), clonePointer(was.Task)
	if was.RelayRounds && was.Round != nil && was.Questions == nil {
		responses := given.InputResponses
		if responses != nil && (rawjson.Check(responses, r.s.m.limits.JSONDepth) != nil || !rawjson.IsObject(responses)) {
			return errkind.Errorf(ErrInvalidArguments, "the input responses must be a JSON object")
		}
		p.at.Round.Responses, p.at.Answered = slices.Clone(responses), true
	}
	r.allowed.add(was.ScriptGrants...)
	p.questions.load(was, c.ID, given.Answers)
	addSources(r.s, was.Sources)
	return nil
}

// refusal ends a resumed call for which no server need be asked.
func (p *pausing) refusal() error {
	if !p.resumed() {
		return nil
	}
	s, server := p.run.s, p.run.call.Server
	if s.binding(server) != nil && !hasAddress(s, server, p.was.Address) {
		return &DeniedError{Denial: DeniedChanged}
	}
	return p.questions.refusal()
}

// begin notes the call as it is before hooks change it.
func (p *pausing) begin() {
	if p == nil {
		return
	}
	c := &p.run.call
	p.arguments, p.next.Meta = slices.Clone(c.Arguments), cloneMeta(c.Meta)
	p.next.Model, p.next.ModelSettings, p.next.RelayRounds = c.Model.Name, cloneMeta(c.Model.Settings), c.RelayRounds
	p.at.StopAtTask, p.at.StopAtRounds = c.Pause, c.RelayRounds
}

func (p *pausing) execute(ctx context.Context, x execution) (*Result, error) {
	p.executing.Lock()
	defer p.executing.Unlock()
	switch {
	case p.waiting:
		return failure(errWaiting), nil
	case !p.resumed(): // A hook may try again, with other arguments.
		p.at.Round, p.at.Answered, p.next.Uploaded = nil, false, nil
	case p.sent:
		return failure(errkind.Errorf(ErrNotFound, "a resumed call runs once, and this one has")), nil
	case p.was.Arguments != nil: // What hooks made of them at the pause, whatever they do now.
		x.call.Arguments = slices.Clone(p.was.Arguments)
	default:
		x.call.Arguments = slices.Clone(p.arguments)
	}
	p.next.Arguments = nil
	if !bytes.Equal(x.call.Arguments, p.arguments) {
		p.next.Arguments = slices.Clone(x.call.Arguments)
	}

	res, err := x.do(ctx)
	p.noteProgress(&x)
	ranHostTool := p.inHostTool.Swap(false)
	switch {
	case err != nil:
	case ranHostTool: // It waits only if it called Suspend, not if it passes on the pause of a call of its own.
		p.waiting = p.suspension.Load() != nil && errors.Is(res.Err, errWaiting)
	case errors.Is(res.Err, ErrPaused):
		p.waiting, res = true, failure(errWaiting)
	}
	return res, err
}

// noteProgress keeps what an execution has done that the next must not do again.
func (p *pausing) noteProgress(x *execution) {
	accepted := x.approval.accepted
	p.next.Approved = p.was.Approved || accepted.grantID == p.next.Binding || p.sent && p.approvedForSession(&x.approval)
	p.next.ApprovedFor = cmp.Or(accepted.rule, p.was.ApprovedFor)
	if x.uploads.arguments != nil {
		p.next.Uploaded = x.uploads.arguments
	}
}

// approvedForSession reports whether an approval covers the call that only this
// process knows of. A call that was sent on it must not be asked about halfway.
func (p *pausing) approvedForSession(a *approval) bool {
	return a.s.grants.holds(p.next.Binding) || slices.ContainsFunc(a.narrow.ids, a.s.grants.holds)
}

// reroute lets a question of a server's round take the answer that it was given, or wait.
func (p *pausing) reroute(route *questionRoute, req *elicitation.Request, q *pool.Question) {
	id, answer := p.questions.take(q.Key)
	if p.was.Round == nil || !rawjson.Equal(rawjson.Get(p.was.Round.Requests, q.Key, "params"), q.Params) {
		id, answer = "", elicitation.Response{} // A task has put another question under the key.
	}
	req.ID, route.prompter = id, p.prompter(q.Key, answer)
	if answer.Action == "" {
		return
	}
	// The reviewer has abstained already, and full access must not turn a no into a yes.
	policy := route.policy
	route.reviewer, route.policy = nil, func() elicitation.Policy {
		now := policy()
		now.FullAccess = now.FullAccess && (answer.Action == elicitation.Accept || req.Kind != elicitation.KindConfirm)
		return now
	}
}

// prompter gives the answer once, if there is one. After that it asks in place, or
// leaves the question open.
func (p *pausing) prompter(key string, given elicitation.Response) ElicitationReviewer {
	r := p.run
	return elicitation.ReviewerFunc(func(ctx context.Context, req *elicitation.Request) (answer elicitation.Response, err error) {
		answer, given = given, answer
		who := r.call.Prompter
		if !r.call.Pause {
			who = r.prompter()
		}
		if answer.Action == "" && who != nil {
			answer, err = who.Review(ctx, req)
		}
		if answer.Action != "" || err != nil || !r.call.Pause {
			return answer, err
		}
		if ctx.Err() == nil {
			p.questions.leaveOpen(paused.Question{Request: *req, Key: key})
		}
		return answer, errWaiting
	})
}

// relist has a resumed call compared with the tool as it is now. The server may have
// been replaced during the pause, unannounced. A look at a task, and a relayed
// round, are too frequent for that.
func (p *pausing) relist(ctx context.Context, l lease) error {
	if !p.resumed() || p.relisted || p.was.Begun() && len(p.was.Questions) == 0 {
		return nil
	}
	err := l.RefreshOrJoin(ctx)
	p.relisted = err == nil
	return publicError(err)
}

// beginAttempt binds the call to the live tool, or holds it to the one that it was bound to.
func (p *pausing) beginAttempt(x *execution, server *Server, e *entry) error {
	if p == nil {
		return nil
	}
	p.questions.clearOpen()
	p.next.Binding = newGrant(x.s.tenant, server, e).ID
	if server != nil {
		p.next.Address = server.address().String()
	}
	if p.resumed() && p.next.Binding != p.was.Binding {
		return &DeniedError{Denial: DeniedChanged}
	}
	files := namedFiles(e.files, x.call.Arguments)
	if p.was.Approved {
		x.approval.accepted = acceptance{p.was.Binding, files, p.was.ApprovedFor}
	}
	if x.uploads.arguments == nil || !slices.Equal(x.uploads.files, files) {
		x.uploads.files, x.uploads.arguments = files, p.next.Uploaded
	}
	return nil
}

// reserve keeps other processes from uploading the same files, or following the same task.
// A call that is held stops here.
func (p *pausing) reserve(ctx context.Context, x *execution, e *entry) error {
	if p != nil && p.held {
		return errWaiting
	}
	if !p.resumed() {
		return nil
	}
	files := namedFiles(e.files, x.call.Arguments)
	if len(files) == 0 && p.was.Task == nil || p.committed {
		return nil
	}
	stored, err := p.claim.Reserve(ctx)
	if err == nil && stored.Uploaded != nil {
		x.uploads.files, x.uploads.arguments = files, stored.Uploaded
	}
	return pauseError(p.claim.Record.ID, err)
}

// commit takes a resumed call for good, just before it is sent.
func (p *pausing) commit(ctx context.Context) error {
	if !p.resumed() || p.committed {
		return nil
	}
	err := ctx.Err()
	if err == nil {
		err = p.claim.Commit(ctx)
	}
	p.committed = err == nil
	return pauseError(p.claim.Record.ID, err)
}

func (p *pausing) beforeHostTool(ctx context.Context) error {
	if p == nil {
		return nil
	}
	if p.held {
		return errWaiting
	}
	if err := p.commit(ctx); err != nil {
		return err
	}
	p.sent = true
	p.inHostTool.Store(true)
	return nil
}

// exchange sends the call, or goes on from where it stopped.
func (p *pausing) exchange(ctx context.Context, l lease, req *pool.Request) (json.RawMessage, error) {
	if p == nil {
		return l.Do(ctx, req)
	}
	followsTask, attempted := p.at.Task != nil, false
	req.Position, req.Acts = &p.at, !followsTask
	p.at.BeforeSend = func() error {
		if err := p.commit(ctx); err != nil {
			return err
		}
		attempted = true
		p.questions.forgetRound()
		return nil
	}
	raw, err := l.Do(ctx, req)
	failed, _ := errors.AsType[*pool.RequestError](err)
	switch {
	case followsTask: // Looking at it can be repeated, until it has ended.
		p.sent = p.at.Task == nil
	case err == nil, attempted && failed != nil && failed.MayHaveRun:
		p.sent = true
	}
	return raw, err
}

// settle stores a call that has stopped, and records what became of one that was resumed.
func (p *pausing) settle(ctx context.Context, res *Result, err error) (*Result, error) {
	p.executing.Lock()
	defer p.executing.Unlock()
	ctx = context.WithoutCancel(ctx)
	s, begun := p.run.s, p.sent || p.was.Begun()
	record, stored := p.record(), false
	switch {
	case err != nil && p.lost.Load():
		res, err = cancelledResult(begun), nil
	case err == nil && p.waiting && !errors.Is(res.Err, ErrDenied): // A hook can refuse it, but not make a result of it.
		if p.onlyPolled(record.Progress) {
			return p.extend(ctx, record.Progress), nil
		}
		res = p.store(ctx, record, begun)
		stored = res.Paused != nil
	}
	if err == nil && (p.resumed() || p.waiting) {
		res.MayHaveRun = begun
	}
	if p.resumed() {
		var ended bool
		res, ended = p.end(ctx, res, err)
		if !ended { // Its task and its inner calls are still the old record's.
			return res, err
		}
		if stored && res.Paused == nil { // It was cancelled as it paused again.
			_ = cancelPaused(ctx, s, record.ID)
		}
		abandon(ctx, s, &paused.Record{Inner: p.claim.Record.Inner}, record.Inner)
	}
	if !stored {
		abandon(ctx, s, record, nil)
	}
	return res, err
}

// record returns what a pause now would store.
func (p *pausing) record() *paused.Record {
	r, t, progress := p.run, &p.run.info.Target, p.next
	record := &paused.Record{
		ID: paused.NewID(), Sessions: sessionIDs(r.s), Progress: &progress,
		Call: paused.Call{
			ID: r.info.ID, TurnID: r.info.TurnID, Name: t.Name, Server: t.Server, Tool: t.Tool,
			ConnectorID: t.Connector.ID, Widget: t.Widget, ByModel: r.byModel, Arguments: p.arguments,
		},
	}
	progress.Round, progress.Task, progress.PollMillis = p.at.Round, p.at.Task, p.at.PollAfter.Milliseconds()
	progress.Questions, progress.Answers = p.questions.unsettled()
	progress.ScriptGrants = r.allowed.list()
	if p.resumed() {
		record.ID, record.Inner = p.claim.NextID(), p.claim.Record.Inner
	}
	if suspension := p.suspension.Load(); suspension != nil {
		suspension.addTo(record)
	}
	return record
}

// store returns the Result of a call that has stopped. A resumed one is taken for
// good first, so that the old record and the new are never both waiting.
func (p *pausing) store(ctx context.Context, record *paused.Record, begun bool) *Result {
	s := p.run.s
	if err := p.commit(ctx); err != nil {
		return failure(err)
	}
	p.sent = p.sent || p.resumed()
	record.Progress.Sources = p.sources()
	err := p.calls.Add(ctx, record, p.resumed())
	if err == nil {
		res := failure(errWaiting)
		res.Paused = describePaused(record)
		return res
	}
	s.m.logger.Warn("a call could not be paused", "server", record.Call.Server, "tool", record.Call.Tool, "error", err)
	if errors.Is(err, pause.ErrTooMany) {
		err = errkind.Errorf(err, "%w (%d, PauseOptions.MaxPerTenant); answer or cancel some", err, p.calls.Limit)
	} else {
		err = storeFailure(err)
	}
	if begun {
		return failure(errkind.Errorf(ErrOutcomeUnknown, "the call had begun and could not be paused, so it was given up: %w", err))
	}
	return failure(errkind.Errorf(ErrUnavailable, "the call could not be paused, and did not run: %w", err))
}

// sources returns what the Session and its ancestors have taken in.
func (p *pausing) sources() (sources []paused.Sources) {
	for _, member := range lineage(p.run.s) {
		sources = append(sources, paused.SourcesOf(member.history))
	}
	return sources
}

// onlyPolled reports whether a resumed call found its task as it had left it: working,
// with nothing asked or answered.
func (p *pausing) onlyPolled(now *paused.Progress) bool {
	waitsForTask := func(at *paused.Progress) bool { return at.Task != nil && at.Round == nil && len(at.Questions) == 0 }
	return !p.committed && !p.sent && waitsForTask(p.was) && waitsForTask(now) && now.Task.Rounds == p.was.Task.Rounds
}

// extend leaves such a call paused under its id, so that a long task does not leave
// a record for each poll.
func (p *pausing) extend(ctx context.Context, now *paused.Progress) *Result {
	now.Sources = p.sources()
	record, err := p.claim.Extend(ctx, now)
	if errors.Is(err, paused.ErrUsed) {
		return cancelledResult(true)
	}
	res := failure(cmp.Or(pauseError(record.ID, err), errWaiting))
	res.MayHaveRun = true
	if err == nil {
		res.Paused = describePaused(record)
	}
	return res
}

// end records how a resumed call ended, or leaves it paused. Stop is the Go error
// that ended its run, if any. It returns the Result for the caller.
func (p *pausing) end(ctx context.Context, res *Result, stop error) (_ *Result, ended bool) {
	id, logger := p.claim.Record.ID, p.run.s.m.logger
	if !p.sent && (stop != nil || staysPaused(res.Err)) {
		progress := *p.was
		progress.Uploaded = p.next.Uploaded
		if err := p.claim.Release(ctx, &progress); err != nil {
			logger.Warn("a call that was not sent could not be left paused", "id", id, "error", err)
		}
		return res, false
	}
	var outcome paused.Outcome
	switch {
	case stop != nil:
		unknown := failure(pauseError(id, paused.ErrUnknown))
		outcome = outcomeOf(unknown)
		outcome.Stopped, outcome.MayHaveRun = true, true
	case res.Paused != nil:
		outcome.Next = res.Paused.ID
	default:
		outcome = outcomeOf(res)
		outcome.Sources = p.sources()
	}
	switch err := p.claim.End(ctx, outcome); {
	case err == nil:
	case !p.sent: // A racer has it, or it is still paused.
		return failure(pauseError(id, err)), false
	case !errors.Is(err, paused.ErrUsed):
		logger.Warn("the end of a resumed call could not be recorded", "id", id, "error", err)
	case stop == nil && res.Paused != nil:
		return cancelledResult(res.MayHaveRun), true
	}
	return res, true
}

// staysPaused reports whether a resumed call that was not sent can be resumed again.
func staysPaused(err error) bool {
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		return denied.Denial == DeniedReviewFailed || denied.Denial == DeniedReviewTimeout
	}
	return err != nil
}

// pausedQuestions are the answers that a call was resumed with, and the questions
// at which it pauses next. An answer is used once.
type pausedQuestions struct {
	// These do not change after load.
	approvalID string
	askedBy    Ruling                          // of the approval
	given      map[string]elicitation.Response // by key

	mu       sync.Mutex
	approval elicitation.Response
	ids      map[string]string               // of the round at which it paused, by key
	unused   map[string]elicitation.Response // of given
	open     []paused.Question
}

// load takes the answers that are for the stored questions, and no others.
func (q *pausedQuestions) load(was *paused.Progress, callID string, answers map[string]elicitation.Response) {
	q.given, q.ids = map[string]elicitation.Response{}, map[string]string{}
	for key, answer := range was.Answers {
		q.given[key] = answer.Response
	}
	for _, asked := range was.Questions {
		answer := answers[asked.ID]
		if asked.Kind == elicitation.KindApproval && asked.Key == "" {
			q.approvalID, q.approval = asked.ID, answer
			if a := asked.Approval; a != nil && a.Rule != "" {
				q.askedBy = Ruling{Decision: DecisionAsk, Rule: a.Rule, Reason: a.Reason}
			}
			continue
		}
		if was.Suspended && asked.CallID == callID { // A host tool's own is not asked again.
			answer, _ = asked.Validate(answer)
		}
		if q.ids[asked.Key] = asked.ID; answer.Action != "" {
			q.given[asked.Key] = answer
		}
	}
	q.unused = maps.Clone(q.given)
}

// refusal returns the no that the approval was given. It stands even if no
// approval would be needed now.
func (q *pausedQuestions) refusal() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch q.approval.Action {
	case elicitation.Decline:
		return &DeniedError{Denial: DeniedDeclined, Reason: q.approval.Reason, Ruling: q.askedBy}
	case elicitation.Cancel:
		return &DeniedError{Denial: DeniedCancelled, Reason: q.approval.Reason, Ruling: q.askedBy}
	default:
		return nil
	}
}

func (q *pausedQuestions) takeApproval() (answer elicitation.Response) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answer, q.approval = q.approval, answer
	return answer
}

func (q *pausedQuestions) take(key string) (id string, answer elicitation.Response) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answer = q.unused[key]
	delete(q.unused, key)
	return q.ids[key], answer
}

// forgetRound is called when a round is sent: the next may use its keys again.
func (q *pausedQuestions) forgetRound() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ids, q.unused = nil, nil
}

func (q *pausedQuestions) leaveOpen(question paused.Question) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = append(q.open, question)
}

func (q *pausedQuestions) clearOpen() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = nil
}

func (q *pausedQuestions) unsettled() (open []paused.Question, answers map[string]paused.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	answers = map[string]paused.Answer{}
	for key, answer := range q.unused {
		answers[key] = paused.Answer{Response: answer}
	}
	return slices.Clone(q.open), answers
}
