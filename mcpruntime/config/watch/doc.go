// Package watch keeps a Session's servers in step with its config files.
//
// [Load] reads the files, and [Watcher.Run] reads them again whenever one changes.
// What takes freedom away applies at once: a removal, a switch, a longer block
// list. Anything else, such as a new or changed command, waits for
// [Options.Consent]. A file that does not parse changes nothing.
//
// It is apart from package config so that only its users link fsnotify.
package watch
