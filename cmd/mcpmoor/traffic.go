package main

import (
	"flag"
	"fmt"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

type trafficFlags struct{ showWire, showStderr bool }

func (f *trafficFlags) forTraffic(set *flag.FlagSet) {
	set.BoolVar(&f.showWire, "wire", false, "Write every message to and from servers to standard error, with secrets masked")
	set.BoolVar(&f.showStderr, "stderr", false, "Pass on servers' standard error as they run, with secrets masked")
}

// tap returns nil if nothing wants the traffic.
func (a *app) tap() func(mcpruntime.Traffic) {
	if !a.showWire && !a.showStderr {
		return a.observe
	}
	marks := map[mcpruntime.TrafficKind]string{}
	if a.showWire {
		marks[mcpruntime.TrafficSent], marks[mcpruntime.TrafficReceived], marks[mcpruntime.TrafficHTTP] = "->", "<-", "http:"
	}
	if a.showStderr {
		marks[mcpruntime.TrafficStderr] = "stderr:"
	}
	start := time.Now()
	return func(t mcpruntime.Traffic) {
		if a.observe != nil {
			a.observe(t)
		}
		if mark, shown := marks[t.Kind]; shown {
			fmt.Fprintf(a.stderr, "%7.3f %s %s %s\n", time.Since(start).Seconds(), termtext.Line(t.Server), mark, hanging(t.Text))
		}
	}
}
