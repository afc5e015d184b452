// Package overload tries the default limits just past their edges, and far past
// them, in a process whose memory the kernel caps. It has only tests, which run
// on Linux with the build tag "long", and without the race detector, whose own
// memory would not fit.
package overload
