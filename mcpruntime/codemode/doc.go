// Package codemode gives a model one tool, run_code, that runs its JavaScript. The
// script calls the Session's other tools, and only what it logs and returns enters
// the conversation.
//
// Make one [Runner] for the process, and add [Runner.Tool] to each Session's tools.
// Every call that a script makes is an ordinary call of the Session, so a script can
// do nothing that the model could not do directly.
//
// Scripts run in worker processes, which are the host's own program started again.
// Importing this package is all the set-up there is: a worker takes over while
// packages are initialized, and the host's main never runs in it. Packages that Go
// initializes earlier do run their init functions there, with no environment.
package codemode
