package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	rounds    = 11
	roundTime = 50 * time.Millisecond
	listTools = 1000
)

// The contenders, in the order of the table's columns.
const (
	sdk = iota
	mcpmoor
	mcpGo
	floor
)

var dialers = [...]func(context.Context, *endpoint) (*contender, error){sdk: dialSDK, mcpmoor: dialMcpmoor, mcpGo: dialMcpGo, floor: dialFloor}

// workload is one row of the table, for each transport.
type workload struct {
	name    string
	tools   int
	workers int
	op      func(context.Context, *contender) error
	targets map[string]float64 // mcpmoor's speed over go-sdk's, by transport
}

func workloads() []workload {
	return []workload{
		{"small call", 0, 1, calling("forecast", smallArguments, smallText), map[string]float64{"stdio": 1.4, "http": 1.3}},
		{"32 at once", 0, 32, calling("forecast", smallArguments, smallText), map[string]float64{"stdio": 2.3, "http": 1.5}},
		{"1 MiB result", 0, 1, calling("read", `{"mib":1}`, bigText(1)), map[string]float64{"stdio": 4, "http": 3}},
		{"1,000 tools", listTools, 1, listing, map[string]float64{"stdio": 10, "http": 10}},
	}
}

// calling checks every answer, so that no contender can be fast by being wrong.
func calling(tool, arguments, want string) func(context.Context, *contender) error {
	return func(ctx context.Context, c *contender) error {
		got, err := c.call(ctx, tool, arguments)
		if err == nil && got != want {
			err = fmt.Errorf("wrong result: %.80q", got)
		}
		return err
	}
}

func listing(ctx context.Context, c *contender) error {
	count, err := c.list(ctx)
	if err == nil && count != listTools+fixedTools {
		err = fmt.Errorf("listed %d tools", count)
	}
	return err
}

func compare(ctx context.Context, r *report) error {
	fmt.Printf("Speed over bare go-sdk (higher is faster), median of %d interleaved rounds\n", rounds)
	fmt.Printf("%-20s %10s %10s %8s %7s %7s %7s\n", "", "go-sdk", "mcpmoor", "ratio", "target", "mcp-go", "floor")
	for _, transport := range []string{"stdio", "http"} {
		for _, w := range workloads() {
			name := transport + " " + w.name
			if !r.only.MatchString(name) {
				continue
			}
			times, err := w.measure(ctx, transport)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			ours, target := medianRatio(times[sdk], times[mcpmoor]), w.targets[transport]
			fmt.Printf("%-20s %10v %10v %7.2fx %6.1fx %6.2fx %6.2fx\n", name, rounded(median(times[sdk])), rounded(median(times[mcpmoor])),
				ours, target, medianRatio(times[sdk], times[mcpGo]), medianRatio(times[sdk], times[floor]))
			r.expect(ours >= target, "%s: %.2fx go-sdk, target %.1fx", name, ours, target)
			r.expect(medianRatio(times[mcpGo], times[mcpmoor]) > 1, "%s: no faster than mcp-go", name)
		}
	}
	return nil
}

// measure returns each contender's time for one operation, round by round.
func (w workload) measure(ctx context.Context, transport string) (times [len(dialers)][]time.Duration, err error) {
	e, err := newEndpoint(transport, w.tools)
	if err != nil {
		return times, err
	}
	defer e.stop()
	var contenders []*contender
	for _, dial := range dialers {
		c, err := dial(ctx, e)
		if err != nil {
			return times, err
		}
		defer c.close()
		contenders = append(contenders, c)
	}

	for round := -1; round < rounds; round++ { // The first warms up.
		for turn := range contenders {
			i := (turn + round + 1) % len(contenders)
			took, err := timeOp(w.workers, func() error { return w.op(ctx, contenders[i]) })
			if err != nil {
				return times, fmt.Errorf("contender %d: %w", i, err)
			}
			if round >= 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	return times, nil
}

// timeOp repeats op for a round, and returns the time for one. It collects first,
// so that nobody pays for another's garbage.
func timeOp(workers int, op func() error) (time.Duration, error) {
	runtime.GC()
	counts, errs := make([]int, workers), make([]error, workers)
	var wg sync.WaitGroup
	began := time.Now()
	for i := range workers {
		wg.Go(func() {
			var err error
			count := 0
			for ; err == nil && (count == 0 || time.Since(began) < roundTime); count++ {
				err = op()
			}
			counts[i], errs[i] = count, err
		})
	}
	wg.Wait()
	took, total := time.Since(began), 0
	for _, count := range counts {
		total += count
	}
	return took / time.Duration(total), errors.Join(errs...)
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// medianRatio pairs the rounds, so that a slow moment hits both sides.
func medianRatio(over, under []time.Duration) float64 {
	ratios := make([]float64, len(over))
	for i := range over {
		ratios[i] = float64(over[i]) / float64(under[i])
	}
	return median(ratios)
}

// rounded keeps three significant digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
