package conformance

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/pglock"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	url := testlab.Postgres(t)
	pool := must(pgxpool.New(t.Context(), url))(t)
	t.Cleanup(pool.Close)
	open := pglock.Opener(pool)
	// The first workspace is locked by its row. The default has none, so it takes the creation lock.
	conform(t, backend{
		block: block(statelock.Postgres, "conn_str = %q\nschema_name = \"Team's app\"", url),
		open:  open, workspaces: bothWorkspaces, who: "tf@127.0.0.1", freedByDeath: true, errorNamesCaller: true, readable: true,
	})
	unused := recorded(t, open, statelock.Postgres, testlab.Settings{"conn_str": url, "schema_name": `no"such`})
	wantFree(t, unused)
	wantNoState(t, unused)

	t.Run("a role without access", func(t *testing.T) {
		must(pool.Exec(t.Context(), "CREATE ROLE outsider"))(t)
		config := pool.Config()
		config.ConnConfig.RuntimeParams["role"] = "outsider"
		limited := must(pgxpool.NewWithConfig(t.Context(), config))(t)
		defer limited.Close()
		inspector := recorded(t, pglock.Opener(limited), statelock.Postgres, testlab.Settings{"conn_str": url, "schema_name": "Team's app"})
		wantDoubt(t, inspector, "permission denied")
		wantUnreadable(t, inspector, "permission denied")
	})

	t.Run("a lock in another database", func(t *testing.T) {
		other := must(pgxpool.New(t.Context(), strings.Replace(url, "/postgres?", "/template1?", 1)))(t)
		defer other.Close()
		must(other.Exec(t.Context(), "SELECT pg_advisory_lock(-1)"))(t)
		wantFree(t, recorded(t, open, statelock.Postgres, testlab.Settings{"conn_str": url, "schema_name": "Team's app"}))
	})
}
