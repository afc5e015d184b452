//go:build (dragonfly && cgo) || (freebsd && cgo) || linux || netbsd || openbsd

package keyring

import (
	"errors"
	"fmt"
	"strings"

	"github.com/godbus/dbus/v5"
	secretservice "github.com/zalando/go-keyring/secret_service"
)

// checkSystem asks the Secret Service about the collection that items go to.
func checkSystem(string) error {
	service, err := secretservice.NewSecretService()
	if err != nil {
		return fmt.Errorf("%w: no session bus: %w", errAbsent, err)
	}
	locked, err := service.GetLoginCollection().GetProperty("org.freedesktop.Secret.Collection.Locked")
	if err == nil {
		if locked.Value() == true {
			return ErrLocked
		}
		return nil
	}
	failure, _ := errors.AsType[dbus.Error](err)
	switch strings.TrimPrefix(failure.Name, "org.freedesktop.DBus.Error.") {
	case "ServiceUnknown", "NameHasNoOwner", "Spawn.ExecFailed", "Spawn.ServiceNotFound":
		return fmt.Errorf("%w: the session bus has no Secret Service", errAbsent)
	case "UnknownObject", "UnknownMethod", "UnknownInterface", "org.freedesktop.Secret.Error.NoSuchObject":
		return fmt.Errorf("%w: the Secret Service has no default collection", errAbsent)
	}
	return err
}

// refusedAsLocked is false: here only checkSystem can tell.
func refusedAsLocked(error) bool { return false }
