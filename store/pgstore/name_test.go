package pgstore

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
)

func TestString(t *testing.T) {
	for _, c := range []struct{ conn, schema, want string }{
		{"postgres://runner:secret@DB.test/infra?sslmode=disable", "tfsafe", "postgres://db.test:5432/infra"},
		{"host=db.test user=infra password=secret", "tfsafe", "postgres://db.test:5432/infra"},
		{"postgres://[::1]:6432/infra", "team a", "postgres://[::1]:6432/infra?schema=team+a"},
		{"host=/run/pg dbname=infra", "tfsafe", "postgres:///infra?host=%2Frun%2Fpg&port=5432"},
	} {
		pool, err := pgxpool.New(t.Context(), c.conn) // connects on first use
		if err != nil {
			t.Fatal(err)
		}
		if got := (&Store{pool: pool, opts: Options{Schema: c.schema}}).String(); got != c.want {
			t.Errorf("%s is named %s, want %s", c.conn, got, c.want)
		}
		pool.Close()
	}
}
