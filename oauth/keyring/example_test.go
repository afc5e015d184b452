package keyring_test

import (
	"log"
	"os"
	"path/filepath"

	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/oauth/keyring"
)

func ExampleAuto() {
	dir, err := os.UserConfigDir()
	if err != nil {
		log.Fatal(err)
	}
	store := keyring.Auto(filepath.Join(dir, "myagent", "tokens"), &keyring.Options{
		Service:    "myagent",
		OnFallback: func(cause error) { log.Printf("the login is in an unencrypted file: %v", cause) },
	})
	client := oauth.NewClient(&oauth.Options{Store: store, ClientName: "My Agent"})
	defer client.Close()
	// Output:
}
