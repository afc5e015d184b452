// Package history keeps what the runtime knows about a conversation, so that it
// survives compaction, restarts and forks.
//
// A [Recorder] holds three things:
//
//   - Attribution: every server and tool that the conversation has called, with
//     the first turn in which it did. It only grows, and says when it may be
//     incomplete. See [Attribution] and [Recorder.HasOutsideContent].
//   - Resource origins: the call that produced each recent widget, which alone
//     authorizes a later read of it. See [Recorder.AuthorizeRead].
//   - The tools that search has found.
//
// Store the latest [Recorder.Checkpoint] beside the transcript, out of the
// model's sight, and give it to [Recorder.Restore] on resuming. Each checkpoint
// is cumulative, so compaction may discard all the earlier ones.
//
// For stored results, [Preview] bounds one and [DeferOutput] keeps long plain
// text out of a listing until [FetchOutput] asks for it.
package history
