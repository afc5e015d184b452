package skills

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/oauth"
)

// InstallerOptions configures an [Installer].
type InstallerOptions struct {
	// ConfigPath is the user's config file, where servers are saved. It is required.
	ConfigPath string
	// Servers reads the host's config anew, ConfigPath included, and returns all
	// the servers that the Session should have. It is required.
	Servers func(context.Context) ([]mcpruntime.Server, error)
	// Login logs in to a new server that needs it, unless the policy is NeverAsk.
	// Nil leaves that to the host.
	Login *oauth.LoginOptions
}

// Status says what became of a dependency. More may be added.
type Status string

// The statuses.
const (
	StatusInstalled Status = "installed" // saved to the config
	StatusDeclined  Status = "declined"  // the person or the policy said no
	StatusSkipped   Status = "skipped"   // invalid, its name is taken, or it could not be saved
)

// Outcome is what became of one dependency that was missing or invalid.
type Outcome struct {
	Dependency Dependency
	Status     Status
	// Err is a warning for the person: why it was skipped, or why an installed
	// server is not connected, such as [mcpruntime.ErrLoginRequired].
	Err error
}

// Installer installs the servers that skills depend on. It remembers what the
// person has refused, so keep one for each Session. It is safe for concurrent use.
type Installer struct {
	session *mcpruntime.Session
	opts    InstallerOptions

	turn     chan struct{} // held for a whole Install; guards the fields below
	answers  map[address]bool
	unloaded bool // the config has servers that the Session has not been given
}

// NewInstaller returns an Installer for a Session that is not a subagent's.
func NewInstaller(s *mcpruntime.Session, opts *InstallerOptions) (*Installer, error) {
	switch {
	case opts == nil || opts.ConfigPath == "" || opts.Servers == nil:
		return nil, errors.New("skills: an Installer needs ConfigPath and Servers")
	case s == nil || s.Parent() != nil:
		return nil, errors.New("skills: an Installer needs a root Session, since a subagent's servers are its parent's")
	}
	return &Installer{session: s, opts: *opts, turn: make(chan struct{}, 1), answers: map[address]bool{}}, nil
}

// Install takes the dependencies of the skills that a turn mentions. For each
// whose transport and address no server has, it asks the person, once in the
// Session and not at all under full access, and saves it without replacing any
// name. Then it reloads the Session, waits for the new servers and logs in.
//
// A server that is already declared, even disabled, has no Outcome. An error
// means that ctx ended, the Session closed or the config could not be loaded. It
// comes with the outcomes so far, and the next Install finishes the reload.
func (in *Installer) Install(ctx context.Context, dependencies []Dependency) ([]Outcome, error) {
	dependencies = slices.DeleteFunc(slices.Clone(dependencies), func(d Dependency) bool {
		return !strings.EqualFold(strings.TrimSpace(d.Type), "mcp")
	})
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	outcomes, err := in.save(ctx, dependencies)
	if err != nil || !in.unloaded {
		return outcomes, err
	}
	servers, err := in.opts.Servers(ctx)
	if err == nil {
		err = in.session.SetServers(servers)
	}
	if err != nil {
		return outcomes, fmt.Errorf("skills: reloading the servers: %w", err)
	}
	in.unloaded = false
	for i := range outcomes {
		if o := &outcomes[i]; o.Status == StatusInstalled {
			o.Err = in.connect(ctx, &o.Dependency, servers)
		}
	}
	return outcomes, ctx.Err()
}

func (in *Installer) save(ctx context.Context, dependencies []Dependency) ([]Outcome, error) {
	if len(dependencies) == 0 {
		return nil, nil
	}
	servers, err := in.opts.Servers(ctx)
	if err != nil {
		return nil, fmt.Errorf("skills: loading the servers: %w", err)
	}
	settled, names := map[address]bool{}, map[string]bool{}
	for i := range servers {
		settled[addressOf(&servers[i])], names[servers[i].Name] = true, true
	}

	var outcomes []Outcome
	for _, d := range dependencies {
		entry, problem := d.entry()
		at := address{entry.URL, entry.Command}
		switch {
		case problem != nil:
		case settled[at]:
			continue
		case names[entry.Name]:
			problem = config.ErrExists
		default:
			settled[at] = true
			if agreed, err := in.consent(ctx, at, d.question(&entry)); err != nil {
				return outcomes, err
			} else if !agreed {
				outcomes = append(outcomes, Outcome{Dependency: d, Status: StatusDeclined})
				continue
			}
			problem = config.Add(ctx, in.opts.ConfigPath, entry)
		}
		if problem != nil {
			warning := fmt.Errorf("the dependency %.128q of skill %.64q was skipped: %w", d.Value, d.Skill, problem)
			outcomes = append(outcomes, Outcome{Dependency: d, Status: StatusSkipped, Err: warning})
			continue
		}
		in.unloaded, names[entry.Name] = true, true
		outcomes = append(outcomes, Outcome{Dependency: d, Status: StatusInstalled})
	}
	return outcomes, ctx.Err()
}

// consent decides whether a server may be added. The person's answer stands for
// the Session, even if full access is given later.
func (in *Installer) consent(ctx context.Context, at address, question string) (bool, error) {
	if agreed, asked := in.answers[at]; asked {
		return agreed, nil
	}
	if policy := in.session.Policy(); policy.FullAccess || policy.NeverAsk {
		return policy.FullAccess, nil
	}
	answer, err := in.session.Ask(ctx, &elicitation.Request{Kind: elicitation.KindConfirm, Message: question})
	if err != nil {
		return false, err
	}
	in.answers[at] = answer.Action == elicitation.Accept
	return in.answers[at], nil
}

// connect waits for a new server, logging in if it must and may.
func (in *Installer) connect(ctx context.Context, d *Dependency, servers []mcpruntime.Server) error {
	name := strings.TrimSpace(d.Value)
	if !slices.ContainsFunc(servers, func(s mcpruntime.Server) bool { return s.Name == name }) {
		return fmt.Errorf("server %q was saved, but InstallerOptions.Servers does not return it", name)
	}
	err := in.session.WaitForServer(ctx, name)
	if !errors.Is(err, mcpruntime.ErrLoginRequired) || in.opts.Login == nil || in.session.Policy().NeverAsk {
		return err
	}
	if failure := in.session.Login(ctx, name, in.opts.Login); failure != nil {
		return fmt.Errorf("server %q: %w: %w", name, mcpruntime.ErrLoginRequired, failure)
	}
	return in.session.WaitForServer(ctx, name)
}
