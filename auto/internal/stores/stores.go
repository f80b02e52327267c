// Package stores opens the store that a user names, or the one beside a state.
//
// A store's URL may hold a password, so no error here repeats it.
package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/pgstore"
)

const choices = "use a directory, s3://bucket/prefix, gs://bucket/prefix, azblob://account/container/prefix or postgres://user@host/database"

var (
	// One letter before a colon is a Windows drive.
	scheme = lazy.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+:`)
	// libpq's other syntax, which would pass for the name of a directory.
	keywordDSN = lazy.MustCompile(`(^|\s)(host|dbname|password)\s*=`)
	// An unescaped password can spill into the host or database, which errors quote.
	spilledPassword = lazy.MustCompile(`://.*[/?#].*@`)
	// So can a parameter that follows the wrong separator.
	spilledParameter = lazy.MustCompile(`[?&;]\w+=`)
)

// Open returns the store for spec, and a function that releases its connections.
// spec is empty for [store.Default], a directory, or a URL as in docs/stores.md.
// Credentials and endpoints come from getenv, which reads the environment that
// Terraform runs in.
func Open(ctx context.Context, spec string, getenv func(string) string) (s store.Store, closeStore func(), err error) {
	switch {
	case spec == "":
		s, err = store.Default()
	case strings.HasPrefix(spec, "s3://"):
		s, err = openS3(ctx, spec, getenv)
	case strings.HasPrefix(spec, "gs://"):
		s, err = openGCS(ctx, spec, getenv)
	case strings.HasPrefix(spec, "azblob://"):
		s, err = openAzure(ctx, spec, getenv)
	case strings.HasPrefix(spec, "postgres://"), strings.HasPrefix(spec, "postgresql://"):
		return openPostgres(ctx, spec, getenv)
	case scheme().MatchString(spec), strings.Contains(spec, "://"), keywordDSN().MatchString(spec):
		err = errors.New("unsupported kind of store; " + choices)
	default:
		s, err = store.NewDir(spec)
	}
	if err != nil {
		return nil, nil, err
	}
	return s, func() {}, nil
}

func openPostgres(ctx context.Context, spec string, env access.Environment) (store.Store, func(), error) {
	cfg, err := access.Postgres(env, spec)
	if err != nil || spilledPassword().MatchString(spec) || mayQuoteSecret(cfg.ConnConfig) {
		return nil, nil, errors.New("the store's PostgreSQL URL is not valid; check its parameters and the files that they name, " +
			"and percent-encode any @, /, ?, # or % in a value, or give the password in PGPASSWORD")
	}
	conn := cfg.ConnConfig
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "tfsafe")
	opts := &pgstore.Options{Schema: conn.RuntimeParams["schema"]}
	delete(conn.RuntimeParams, "schema") // ours, not the server's

	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, nil, fmt.Errorf("connecting to the store: %w", err)
	}
	s, err := prepare(ctx, pool, opts)
	if err != nil {
		pool.Close()
		return nil, nil, err
	}
	return s, pool.Close, nil
}

// A server can fall silent after it has let us in, so each try has a deadline of its own.
func prepare(ctx context.Context, pool *pgxpool.Pool, opts *pgstore.Options) (*pgstore.Store, error) {
	const tries = 3
	limit := pool.Config().ConnConfig.ConnectTimeout
	for range tries {
		try, cancel := context.WithTimeout(ctx, limit)
		s, err := pgstore.New(try, pool, opts)
		silent := try.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !silent {
			return s, err
		}
	}
	return nil, fmt.Errorf("the PostgreSQL store did not answer in %d tries of %s; check the server, or raise connect_timeout", tries, limit)
}

// mayQuoteSecret reports whether a typing slip has put more than a name into a
// field that connection errors repeat.
func mayQuoteSecret(conn *pgx.ConnConfig) bool {
	quoted := fmt.Sprint(conn.User, conn.Host, conn.Database, conn.RuntimeParams)
	return strings.Contains(conn.User, ":") || strings.Contains(conn.Host, "@") || spilledParameter().MatchString(quoted)
}
