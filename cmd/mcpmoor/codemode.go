package main

import (
	"errors"
	"flag"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode"
)

// codeFlags are the flags of code mode.
type codeFlags struct {
	codeMode    bool
	codeTimeout time.Duration
}

func (f *codeFlags) forCodeMode(set *flag.FlagSet) {
	set.BoolVar(&f.codeMode, "code-mode", false, "Add the tool run_code, whose scripts call the other tools")
	set.Func("code-timeout", "Stop a script that has computed for `DURATION` (default 30s)", func(value string) (err error) {
		if f.codeTimeout, err = time.ParseDuration(value); err != nil || f.codeTimeout <= 0 {
			return errors.New("want a positive duration, such as 10s")
		}
		return nil
	})
}

// codeTools returns the host tools of code mode, which are none without its flag, and
// the function that ends their workers. Exclusive puts them in place of servers' tools.
func (f *codeFlags) codeTools(exclusive bool) (tools []mcpruntime.HostTool, closeWorkers func()) {
	if !f.codeMode {
		return nil, func() {}
	}
	runner := codemode.NewRunner(nil)
	tool := runner.Tool(&codemode.ToolOptions{Exclusive: exclusive, Limits: codemode.Limits{ComputeTime: f.codeTimeout}})
	return []mcpruntime.HostTool{tool}, runner.Close
}
