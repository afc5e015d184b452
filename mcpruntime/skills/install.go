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

// Install takes the dependencies of the skills that a turn mentions. It asks
// the person one question about all whose transport and address no server has,
// and saves them without replacing any name. Nobody is asked about an address
// twice in a Session, or at all under full access. Then it reloads the Session,
// waits for the new servers and logs in.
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
	wanted := findMissing(dependencies, servers, in.answers)
	agreed, err := in.consent(ctx, wanted)
	if err != nil {
		return nil, err
	}

	var outcomes []Outcome
	for _, m := range wanted {
		outcome := Outcome{Dependency: m.Dependency, Status: StatusInstalled}
		if m.problem == nil && agreed(m.address()) {
			m.problem = config.Add(ctx, in.opts.ConfigPath, m.entry)
			in.unloaded = in.unloaded || m.problem == nil
		} else {
			outcome.Status = StatusDeclined
		}
		if m.problem != nil {
			outcome.Status = StatusSkipped
			outcome.Err = fmt.Errorf("the dependency %.128q of skill %.64q was skipped: %w", m.Value, m.Skill, m.problem)
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, ctx.Err()
}

// missing is a dependency that no server meets.
type missing struct {
	Dependency
	entry   config.Entry
	problem error // why it cannot be added
}

func (m *missing) address() address { return address{m.entry.URL, m.entry.Command} }

// findMissing gives each address once. Of two that want one name, the first has it,
// unless the person has refused that one.
func findMissing(dependencies []Dependency, servers []mcpruntime.Server, answers map[address]bool) (found []missing) {
	settled, names := map[address]bool{}, map[string]bool{}
	for i := range servers {
		settled[addressOf(&servers[i])], names[servers[i].Name] = true, true
	}
	for _, d := range dependencies {
		m := missing{Dependency: d}
		switch m.entry, m.problem = d.entry(); {
		case m.problem != nil:
		case settled[m.address()]:
			continue
		case names[m.entry.Name]:
			m.problem = config.ErrExists
		default:
			agreed, asked := answers[m.address()]
			settled[m.address()], names[m.entry.Name] = true, agreed || !asked
		}
		found = append(found, m)
	}
	return found
}

// consent decides which servers may be added, with one question for all that the
// person has not seen. That answer stands for the Session, even if full access is
// given later.
func (in *Installer) consent(ctx context.Context, wanted []missing) (agreed func(address) bool, err error) {
	policy := in.session.Policy()
	unseen := slices.DeleteFunc(slices.Clone(wanted), func(m missing) bool {
		_, asked := in.answers[m.address()]
		return asked || m.problem != nil
	})
	if len(unseen) > 0 && !policy.FullAccess && !policy.NeverAsk {
		answer, err := in.session.Ask(ctx, &elicitation.Request{Kind: elicitation.KindConfirm, Message: question(unseen)})
		if err != nil {
			return nil, err
		}
		for _, m := range unseen {
			in.answers[m.address()] = answer.Action == elicitation.Accept
		}
	}
	return func(at address) bool {
		yes, asked := in.answers[at]
		return yes || !asked && policy.FullAccess
	}, nil
}

func question(servers []missing) string {
	var b strings.Builder
	for _, m := range servers {
		b.WriteString(m.describe(&m.entry))
		if len(servers) == 1 {
			return b.String() + " Add it to your config and start it?"
		}
		b.WriteByte('\n')
	}
	return fmt.Sprintf("%sAdd these %d servers to your config and start them?", &b, len(servers))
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
