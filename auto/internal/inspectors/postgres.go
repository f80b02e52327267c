package inspectors

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/auto/internal/access"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/pglock"
)

// PostgresPool returns a pool for the backend's database, which outlives ctx. It connects on first use.
func PostgresPool(ctx context.Context, b *statelock.Backend) (*pgxpool.Pool, error) {
	cfg, err := access.Postgres(b, b.Setting("conn_str", "PG_CONN_STR"))
	if err != nil {
		return nil, fmt.Errorf("conn_str or PG_CONN_STR is not valid; %w", err)
	}
	conn := cfg.ConnConfig
	conn.RuntimeParams["application_name"] = "tfsafe"
	// These are for Terraform's driver, and the server would refuse them.
	for _, name := range []string{"binary_parameters", "disable_prepared_binary_result", "fallback_application_name"} {
		delete(conn.RuntimeParams, name)
	}
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), cfg)
}

func openPostgres(ctx context.Context, b *statelock.Backend) (statelock.Inspector, error) {
	pool, err := PostgresPool(ctx, b)
	if err != nil {
		return nil, err
	}
	inspector, err := pglock.Opener(pool)(ctx, b)
	if err != nil {
		pool.Close()
		return nil, err
	}
	return pooledInspector{inspector, inspector.(statelock.StateReader), pool}, nil
}

type pooledInspector struct {
	statelock.Inspector
	statelock.StateReader
	pool *pgxpool.Pool
}

func (p pooledInspector) Close() error {
	p.pool.Close()
	return nil
}
