// Package fantasymcp gives a Session's tools to an agent of charm.land/fantasy.
// Pass [PrepareStep] to the agent, and each step has the tools of that moment.
package fantasymcp
