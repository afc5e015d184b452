// Package keyring keeps OAuth logins in the operating system's keyring: the
// macOS keychain, the Windows credential manager, or the Secret Service.
//
// It is apart from package oauth so that a program that does not use it does
// not link it.
package keyring
