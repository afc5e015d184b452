package history

import "slices"

// BeginTurn notes that a turn has begun, which orders it for rollback. The latest
// 64 turns are kept. An empty id, or that of a known turn, changes nothing and
// allocates nothing.
func (r *Recorder) BeginTurn(turnID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beginTurn(turnID)
}

// LatestTurn returns the id of the turn that began last and has not been rolled
// back, or "" if there is none.
func (r *Recorder) LatestTurn() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.turns) == 0 {
		return ""
	}
	return r.turns[len(r.turns)-1]
}

func (r *Recorder) beginTurn(turnID string) {
	if turnID == "" || len(r.turns) > 0 && r.turns[len(r.turns)-1] == turnID {
		return
	}
	if turnID = turnKey(turnID); slices.Contains(r.turns, turnID) {
		return
	}
	r.removed = slices.DeleteFunc(r.removed, func(id string) bool { return id == turnID })
	r.turns = appendBounded(r.turns, turnID, maxTurns)
}

// turnKey lets a turn whose id cannot be stored still count in a rollback.
func turnKey(turnID string) string {
	if storable(measure(turnID)) {
		return turnID
	}
	return digest(turnID)
}

// Rollback removes the latest n turns and their origins. If n is more than the
// turns that are known, it removes every origin. Attribution and found tools
// stay: what a server was sent, or brought in, cannot be taken back.
func (r *Recorder) Rollback(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n > 0 {
		r.keepTurns(len(r.turns) - n)
	}
}

// RollbackTurn is [Recorder.Rollback] of the given turn and all later ones. If
// the turn is not known, it removes every origin.
func (r *Recorder) RollbackTurn(turnID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepTurns(slices.Index(r.turns, turnKey(turnID)))
}

// keepTurns keeps the first n turns. A negative n is a point before all that is known.
func (r *Recorder) keepTurns(n int) {
	gone := r.turns[max(n, 0):]
	r.origins = slices.DeleteFunc(r.origins, func(o Origin) bool {
		return n < 0 || o.TurnID == "" || slices.Contains(gone, o.TurnID)
	})
	for _, id := range gone {
		r.removed = appendBounded(r.removed, id, maxTurns)
	}
	r.turns = slices.Delete(r.turns, max(n, 0), len(r.turns))
}
