package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tfsafe/tfsafe/store"
)

// Of two writers who read the same version, only the first succeeds.
func ExampleDir() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	s, err := store.NewDir(dir)
	if err != nil {
		panic(err)
	}

	seen, err := s.Put(ctx, "turns/prod", []byte("nobody"), store.Absent)
	if err != nil {
		panic(err)
	}
	for _, name := range []string{"job 1", "job 2"} {
		_, err := s.Put(ctx, "turns/prod", []byte(name), seen)
		fmt.Println(name, "was too late:", errors.Is(err, store.ErrConflict))
	}
	// Output:
	// job 1 was too late: false
	// job 2 was too late: true
}
