package pglock_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/pglock"
)

func ExampleOpener() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("PG_CONN_STR"))
	if err != nil {
		log.Fatal(err)
	}
	open := pglock.Opener(pool) // also fits safeapply.Options.Inspector

	backend, err := statelock.ReadBackend("envs/prod", nil)
	if err != nil {
		log.Fatal(err)
	}
	inspector, err := open(ctx, backend)
	if err != nil {
		log.Fatal(err)
	}
	lock, err := inspector.Inspect(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if lock != nil {
		fmt.Println("a session of", lock.Who, "holds the lock")
	}
	pool.Close()
}
