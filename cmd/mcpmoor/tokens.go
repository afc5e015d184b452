package main

import (
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/keyring"
)

// tokenStore returns the store that the config file wants, in dir.
func (a *app) tokenStore(dir, wanted string) oauth.Store {
	switch {
	case a.home != "" || wanted == "file":
		return oauth.NewFileStore(dir)
	case wanted == "keyring":
		return keyring.New(dir, nil)
	}
	return keyring.Auto(dir, &keyring.Options{OnFallback: func(cause error) {
		a.notef("the login is kept in an unencrypted file in %s, because %v", dir, cause)
	}})
}
