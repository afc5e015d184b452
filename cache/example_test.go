package cache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mcpmoor/mcpmoor/cache"
)

func ExampleNewDir() {
	ctx := context.Background()
	path, err := os.MkdirTemp("", "cache")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(path)

	store := cache.NewDir(path, &cache.Options{MaxAge: 24 * time.Hour})
	if err := store.Put(ctx, "tools", []byte(`["echo"]`)); err != nil {
		log.Fatal(err)
	}
	// Another process, or a later run, finds the same entry.
	value, err := cache.NewDir(path, nil).Get(ctx, "tools")
	fmt.Println(string(value), err)
	// Output: ["echo"] <nil>
}

func ExampleNewMemory() {
	_, err := cache.NewMemory(nil).Get(context.Background(), "tools")
	fmt.Println(errors.Is(err, cache.ErrMiss))
	// Output: true
}
