// Package chaos holds one seeded test of steadiness: many Sessions over every
// transport, while servers are killed, stalled and dropped, and the host
// reloads, cancels and closes. It is short by default. For a long run:
//
//	go test -race ./internal/e2e/chaos -timeout 1h -v -args -calls 100000 -seed 7
//
// The seed fixes what each Session does, but not how they interleave.
package chaos
