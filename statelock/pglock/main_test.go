package pglock_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/scene"
)

func TestMain(m *testing.M) { scene.Run(m, statelock.Postgres, nil, nil) }

// The example needs a real server, which only a test can start or skip.
func TestExample(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PG_CONN_STR", testlab.Postgres(t))
	holder, err := pgx.Connect(t.Context(), os.Getenv("PG_CONN_STR"))
	check(err)
	defer holder.Close(t.Context())
	_, err = holder.Exec(t.Context(), `CREATE SCHEMA terraform_remote_state;
		CREATE TABLE terraform_remote_state.states AS SELECT 7 AS id, 'default' AS name;
		SELECT pg_advisory_lock(7)`)
	check(err)

	output, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	check(err)
	defer output.Close()
	stdout := os.Stdout
	os.Stdout = output
	ExampleOpener()
	os.Stdout = stdout
	if got, err := os.ReadFile(output.Name()); string(got) != "a session of tf@127.0.0.1 holds the lock\n" {
		t.Errorf("it printed %q, %v", got, err)
	}
}
