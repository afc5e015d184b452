package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/wait"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

const (
	defaultSettle = 200 * time.Millisecond
	// shrunkSettles is how many times Settle a file that has shrunk must keep still.
	shrunkSettles = 10
)

// Options says what to read, and whom to ask. The callbacks run one at a time, on
// the goroutine of Load or Run, and no file is read meanwhile.
type Options struct {
	// Config adjusts reading. Nil means the zero [config.Options]. An input that
	// was answered is not asked for again.
	Config *config.Options
	// Layers holds the files and plugins. The files' [config.RestrictionFiles] are read
	// too. The zero value names none.
	Layers config.Layers
	// Find also reads what [config.Find] returns, now or later. Layers' files beat those.
	// False reads only Layers.
	Find bool
	// Contributors adjust each result. What they do needs no consent, and is no Change.
	// Their servers follow the files' rules as they are now, looser ones included. Nil
	// leaves the result as the files have it.
	Contributors []config.Contributor

	// Consent is asked before a server starts that is new, switched on or changed
	// by more than its timing and added restrictions. After false, it is asked
	// again only if the entry changes again; after an error, at the next reload.
	// Nil declines.
	Consent func(context.Context, *Change) (bool, error)
	// OnReload is told of each reload that differs from the one before. Nil tells
	// nobody, so errors in the files go unseen.
	OnReload func(*Reload)
	// SetHostGuards is given the files' rules for the host's own tools when they change.
	// Pass them to [mcpruntime.Session.SetGuards], with any guards of your own. Added
	// restrictions come at once, and looser rules after Consent to a [Change] with no
	// Name. An error ends Run. Nil leaves host tools under the rules that they have.
	SetHostGuards func([]mcpruntime.Guard) error

	// Settle is how long the files must keep still before they are read. It is ten
	// times as long when one has shrunk or gone. Zero means 200 ms.
	Settle time.Duration
}

// Reload is the outcome of reading the files again.
type Reload struct {
	// Config is what is now in force. Its Problems are those of the files. Its
	// HostGuards are too, looser ones included: see [Options.SetHostGuards].
	Config *config.Config
	// Changes may be empty: a problem or a top-level setting can change alone.
	Changes []Change
	// Err says what went wrong, or is nil. After a file that cannot be read, such as
	// a [*config.SyntaxError], nothing has changed.
	Err error
}

// A ServerSetter is what a Watcher keeps in step: a [*mcpruntime.Session], or a type of
// the host's that passes the servers on to several.
type ServerSetter interface {
	SetServers([]mcpruntime.Server) error
}

// Watcher holds the config that is in force. It has no goroutine and no open file
// outside Run. Its methods are safe for concurrent use.
type Watcher struct {
	opts    Options
	reading config.Options
	current atomic.Pointer[config.Config]
	running atomic.Bool

	// The fields below belong to Run.

	// declared is the last good reading, and files is the state that it read.
	declared *config.Config
	files    snapshot
	// seen holds the entries that have been decided on, and applied those in force.
	seen, applied servers
	// failure is the text of the last Reload's error.
	failure string
}

// Load reads the config. Nothing in it needs consent: it is for the host to judge
// [Watcher.Config] before it starts a Session. Its errors are those of [config.Resolve].
func Load(ctx context.Context, opts *Options) (*Watcher, error) {
	w := &Watcher{}
	if opts != nil {
		w.opts = *opts
	}
	if w.opts.Config != nil {
		w.reading = *w.opts.Config
	}
	w.reading.Input = askOnce(w.reading.Input)
	w.opts.Settle = cmp.Or(max(w.opts.Settle, 0), defaultSettle)
	var err error
	if w.declared, err = w.read(); err != nil {
		return nil, err
	}
	w.files, w.seen, w.applied = stat(w.declared.Paths), w.entries(w.declared), w.entries(w.declared)
	cfg, err := w.declared.With(ctx, w.opts.Contributors...)
	if err != nil {
		return nil, err
	}
	w.current.Store(cfg)
	return w, nil
}

func askOnce(ask func(*config.Input) (string, error)) func(*config.Input) (string, error) {
	if ask == nil {
		return nil
	}
	type key struct{ file, id string }
	type answer struct {
		value string
		err   error
	}
	answers := map[key]answer{}
	return func(in *config.Input) (string, error) {
		a, ok := answers[key{in.File, in.ID}]
		if !ok {
			if a.value, a.err = ask(in); a.err == nil || errors.Is(a.err, config.ErrNoAnswer) {
				answers[key{in.File, in.ID}] = a
			}
		}
		return a.value, a.err
	}
}

// Config returns what is in force, which leaves out what was declined. It must not be modified.
func (w *Watcher) Config() *config.Config { return w.current.Load() }

// Run gives target its servers each time they change, starting with any change
// since Load. It returns nil when ctx ends, and an error if the system cannot
// watch files or target refuses the servers, as a closed Session does. Only one
// Run may be under way.
func (w *Watcher) Run(ctx context.Context, target ServerSetter) error {
	if w.running.Swap(true) {
		return errors.New("the Watcher is already running")
	}
	defer w.running.Store(false)
	n, err := newNotifier()
	if err != nil {
		return err
	}
	defer n.close()
	var (
		tried     snapshot // the state that was last read, with or without success
		unwatched string
	)
	for ctx.Err() == nil {
		if err := n.follow(w.paths()); err != nil && err.Error() != unwatched {
			unwatched = err.Error()
			w.report(&Reload{Err: err})
		}
		files := stat(w.paths())
		if tried != nil && files.equal(tried) {
			if wait.For(ctx, n.wake) == nil {
				_ = wait.Sleep(ctx, w.opts.Settle/2) // A busy directory costs one look in each period.
			}
			continue
		}
		if !w.keepsStill(ctx, files) {
			continue
		}
		cfg, err := w.read()
		if !files.equal(stat(w.paths())) {
			continue
		}
		tried = files
		if err = cmp.Or(files.checkEmptied(w.files), err); err != nil {
			w.finish(&Reload{Err: err}, false)
		} else if err := w.reload(ctx, target, cfg, files); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// keepsStill waits, and reports whether the files are still in the given state.
func (w *Watcher) keepsStill(ctx context.Context, files snapshot) bool {
	periods := 1
	if files.shrunkSince(w.files) {
		periods = shrunkSettles
	}
	for range periods {
		if wait.Sleep(ctx, w.opts.Settle) != nil || !files.equal(stat(w.paths())) {
			return false
		}
	}
	return true
}

// layers returns what there is to read now.
func (w *Watcher) layers() config.Layers {
	layers, env := w.opts.Layers, w.reading.Env
	if w.opts.Find {
		named := w.absolute(layers.Files)
		found := slices.DeleteFunc(config.Find(env), func(f config.File) bool { return slices.Contains(named, f.Path) })
		layers.Files = append(found, layers.Files...)
	}
	if !w.reading.NoFileReferences {
		layers.Files = slices.Concat(layers.Files, config.RestrictionFiles(env, layers.Files...))
	}
	return layers
}

func (w *Watcher) read() (*config.Config, error) { return config.Resolve(&w.reading, w.layers()) }

// entries returns a reading's servers, and hostTools if the host wants their rules.
func (w *Watcher) entries(cfg *config.Config) servers {
	entries := byName(cfg.Servers)
	if w.opts.SetHostGuards != nil {
		entries.set(hostTools, &mcpruntime.Server{Guards: cfg.HostGuards})
	}
	return entries
}

// paths returns where a change may matter.
func (w *Watcher) paths() []string {
	paths := slices.Concat(w.declared.Paths, w.absolute(w.layers().Files))
	if w.opts.Find {
		paths = append(paths, config.SearchPaths(w.reading.Env)...)
	}
	return paths
}

func (w *Watcher) absolute(files []config.File) (paths []string) {
	for _, file := range files {
		path := file.Path
		if !filepath.IsAbs(path) {
			path = filepath.Join(w.reading.Env.Dir, path)
		}
		if path, err := filepath.Abs(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// refusal is an error of the ServerSetter's or of SetHostGuards, which ends Run.
type refusal struct{ error }

// reload puts a new reading in force. What needs no consent goes first, so that
// a restriction does not wait for an answer about something else.
func (w *Watcher) reload(ctx context.Context, target ServerSetter, cfg *config.Config, files snapshot) error {
	seen, next := w.entries(cfg), maps.Clone(w.applied)
	r := &Reload{Changes: diff(w.seen, w.applied, seen, cfg)}
	differs := len(r.Changes) > 0 || !sameSettings(settingsOf(w.declared), settingsOf(cfg)) ||
		!restrictAlike(ctx, w.declared, cfg, w.Config().Servers)
	var open []*Change
	for i := range r.Changes {
		c := &r.Changes[i]
		server, whole := c.withoutConsent()
		if whole {
			server = c.New
		} else {
			open = append(open, c)
			seen.set(c.Name, w.seen[c.Name])
		}
		next.set(c.Name, server)
	}
	if differs {
		r.Err = w.apply(ctx, target, cfg, next)
	}
	if r.Err == nil {
		w.declared, w.files, w.seen = cfg, files, seen
	} else {
		r.Changes, open = nil, nil
	}
	for _, c := range open {
		c.Declined = true
		if r.Err == nil {
			r.Err = w.ask(ctx, target, c)
		}
	}
	if refused, ok := errors.AsType[refusal](r.Err); ok {
		return refused.error
	}
	if ctx.Err() == nil {
		w.finish(r, differs)
	}
	return nil
}

// ask applies one change, and clears its Declined, if it gets consent.
func (w *Watcher) ask(ctx context.Context, target ServerSetter, c *Change) error {
	if w.opts.Consent != nil {
		question := *c
		question.Declined = false
		yes, err := w.opts.Consent(ctx, &question)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("ask about server %q: %w", c.Name, err)
		}
		if yes {
			next := maps.Clone(w.applied)
			next.set(c.Name, c.New)
			if err := w.apply(ctx, target, w.declared, next); err != nil {
				return err
			}
			c.Declined = false
		}
	}
	w.seen.set(c.Name, c.New)
	return nil
}

// apply gives target the servers, with declared's other settings.
func (w *Watcher) apply(ctx context.Context, target ServerSetter, declared *config.Config, next servers) error {
	cfg, err := declared.WithServers(next.sorted(), w.Config()).With(ctx, w.opts.Contributors...)
	if err != nil {
		return err
	}
	if !same(w.applied[hostTools], next[hostTools]) {
		if err := w.opts.SetHostGuards(slices.Clone(next[hostTools].Guards)); err != nil {
			return refusal{fmt.Errorf("set the guards of host tools: %w", err)}
		}
	}
	if err := target.SetServers(cfg.Servers); err != nil {
		return refusal{fmt.Errorf("set the servers: %w", err)}
	}
	w.applied = next
	w.current.Store(cfg)
	return nil
}

// finish reports a reload, unless it only repeats the last one.
func (w *Watcher) finish(r *Reload, differs bool) {
	failure := ""
	if r.Err != nil {
		failure = r.Err.Error()
	}
	if differs || failure != w.failure {
		w.report(r)
	}
	w.failure = failure
}

func (w *Watcher) report(r *Reload) {
	if r.Config = w.Config(); w.opts.OnReload != nil {
		w.opts.OnReload(r)
	}
}
