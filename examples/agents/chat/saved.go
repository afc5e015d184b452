package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/mcpmoor/mcpmoor/mcpruntime/provider"
)

// saved is a conversation: the transcript, and what the Session knows beside it.
type saved struct {
	Version    int               `json:"version"`
	Messages   []json.RawMessage `json:"messages"`
	Checkpoint []byte            `json:"checkpoint"`
}

func resume(loop *provider.Loop) error {
	var s saved
	data, err := os.ReadFile(*savedFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	} else if json.Unmarshal(data, &s) != nil || s.Version != 1 {
		return errors.New("it is not a conversation of version 1")
	}
	loop.Messages = s.Messages
	return loop.Session.Restore(s.Checkpoint)
}

func save(loop *provider.Loop) error {
	checkpoint, err := loop.Session.Checkpoint()
	if err != nil {
		return err
	}
	data, err := json.Marshal(saved{1, loop.Messages, checkpoint})
	if err != nil {
		return err
	}
	if err := os.WriteFile(*savedFile+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(*savedFile+".new", *savedFile)
}
