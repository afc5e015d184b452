// Package cache keeps what servers have said about themselves, such as their
// tool lists, so that a catalog is ready before they have started.
//
// [Memory] lasts as long as the process. [Dir] lasts across runs and can be
// shared by processes. Both bound their size and the age of an entry, start no
// goroutine, and need no closing. A cache may be dropped at any time: whatever
// is absent, damaged or outdated is [ErrMiss].
package cache
