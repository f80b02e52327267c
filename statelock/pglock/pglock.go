// Package pglock inspects the lock of Terraform's pg backend, which is an
// advisory lock held by a database session.
//
// PostgreSQL frees the lock when the session ends, and ending a live holder's session
// would not stop it from writing state. So this package never removes a lock.
//
// Terraform stores no record, so a lock describes the session: its ID holds the
// server's process ID, and Who is role@address. The address and the time are
// known only to the same role, or to a member of pg_read_all_stats.
package pglock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/internal/adapter"
)

// Opener returns the [statelock.OpenFunc] for pg backends. pool must connect to
// the backend's own database, on the primary. It stays the caller's to close.
func Opener(pool *pgxpool.Pool) statelock.OpenFunc {
	return func(_ context.Context, b *statelock.Backend) (statelock.Inspector, error) {
		if err := adapter.Accept(b, statelock.Postgres); err != nil {
			return nil, err
		}
		if pool == nil {
			return nil, errors.New("pglock.Opener needs a connection pool")
		}
		schema, table := address.PostgresTable(b)
		return &inspector{
			pool:         pool,
			table:        pgx.Identifier{schema, table}.Sanitize(),
			workspace:    b.Workspace(),
			creationKeys: creationKeys(schema, table),
		}, nil
	}
}

// creationKeys are what Terraform and OpenTofu lock for a workspace that has no
// row yet. They hold it for that whole run, and it keeps out other workspaces too.
func creationKeys(schema, table string) []int64 {
	hash := fnv.New32()
	hash.Write([]byte(schema + "\x00" + table))
	return []int64{-1, -int64(hash.Sum32())}
}

// holderQuery gives one row, whose pid is null if nobody holds the lock. A lock
// on the workspace's own row, whose key is positive, comes before a creation lock.
const holderQuery = `
SELECT pg_is_in_recovery(), holder.pid, coalesce(holder.key < 0, false),
       coalesce(a.usename::text, ''), coalesce(host(a.client_addr), ''), a.backend_start
FROM (VALUES (1)) AS always
LEFT JOIN (
  SELECT pid, key
  FROM pg_locks, LATERAL (SELECT classid::bigint << 32 | objid::bigint AS key) AS whole
  WHERE locktype = 'advisory' AND objsubid = 1 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND (key IN (SELECT id FROM %s WHERE name = $1) OR key = ANY ($2))
  ORDER BY key DESC LIMIT 1
) AS holder ON true
LEFT JOIN pg_stat_activity AS a ON a.pid = holder.pid`

type inspector struct {
	pool         *pgxpool.Pool
	table        string // quoted
	workspace    string
	creationKeys []int64
}

func (i *inspector) Inspect(ctx context.Context) (*statelock.Lock, error) {
	var (
		standby, creating bool
		pid               *int32
		role, client      string
		connected         *time.Time
	)
	row := i.pool.QueryRow(ctx, fmt.Sprintf(holderQuery, i.table), i.workspace, i.creationKeys)
	err := row.Scan(&standby, &pid, &creating, &role, &client, &connected)
	switch {
	case isMissingTable(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the advisory locks: %w", err)
	case standby:
		return nil, errors.New("this server is a standby, which does not see the primary's locks; connect to the primary")
	case pid == nil:
		return nil, nil
	}
	lock := &statelock.Lock{
		ID:      fmt.Sprintf("pg-session-%d", *pid),
		Who:     role + "@" + client,
		Created: cmp.Or(connected, &time.Time{}).UTC(),
		Info:    fmt.Sprintf("held by PostgreSQL backend %d", *pid),
	}
	if creating {
		lock.Info += ", for the first run in this or another workspace"
	}
	return lock, nil
}

func (i *inspector) Remove(ctx context.Context, id string) error {
	if err := adapter.Held(ctx, i, id); err != nil {
		return err
	}
	return fmt.Errorf("%w: PostgreSQL frees it when the holder's connection ends, and `terraform force-unlock` only pretends to; "+
		"wait, or stop the holder", statelock.ErrNotRemovable)
}
