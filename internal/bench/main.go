// Bench measures mcpmoor beside bare go-sdk, mcp-go and a floor, and measures
// how it scales. docs/performance.md has the method.
//
//	go -C internal/bench run . [-check] [-only PATTERN] [-cpuprofile FILE]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
)

func main() {
	log.SetFlags(0)
	check := flag.Bool("check", false, "exit 1 if a target is missed")
	only := flag.String("only", "", "run the cases whose name matches this `pattern`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	serve := flag.String("serve", "", "be the server, on stdio or http (the benchmark does this itself)")
	tools := flag.Int("tools", 0, "with -serve, how many extra tools to list")
	flag.Parse()
	if *serve != "" {
		if err := newServer(*tools).serve(*serve); err != nil {
			log.Fatal(err)
		}
		return
	}

	missed, err := run(*only, *profile)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range missed {
		fmt.Println("MISSED:", m)
	}
	if *check && len(missed) > 0 {
		os.Exit(1)
	}
}

// report selects cases and gathers the targets that they miss.
type report struct {
	only   *regexp.Regexp
	missed []string
}

func (r *report) expect(met bool, format string, args ...any) {
	if !met {
		r.missed = append(r.missed, fmt.Sprintf(format, args...))
	}
}

func run(only, profile string) ([]string, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return nil, err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%s %s/%s, %d cores\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	ctx, r := context.Background(), &report{only: pattern}
	if err := compare(ctx, r); err != nil {
		return nil, err
	}
	fmt.Println()
	for _, m := range []struct {
		name string
		run  func(context.Context, *report) error
	}{
		{"idle sessions", idleSessions}, {"tenant sessions", tenantSessions}, {"closed sessions", closedSessions},
		{"catalog size", catalogSize}, {"result size", resultSize}, {"warm cache", warmCache},
		{"long conversation", longConversation}, {"paused calls", pausedCalls},
		{"stored logins", storedLogins}, {"rules", manyRules},
		{"sandbox", sandboxCost}, {"proxies", proxies},
		{"script cost", scriptCost}, {"script crowd", manyScripts}, {"script tokens", scriptTokens},
	} {
		if pattern.MatchString(m.name) {
			if err := m.run(ctx, r); err != nil {
				return nil, fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return r.missed, nil
}
