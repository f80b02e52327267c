package pgstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

const (
	recordsTable = "records"
	secretsTable = "secrets"

	// The C collation makes the primary key's order bytewise.
	columns = `(key text COLLATE "C" PRIMARY KEY, value bytea NOT NULL, version text NOT NULL)`

	// An advisory lock with two keys cannot collide with the one-key locks of
	// Terraform's pg backend, which may share the database. These spell "tfsafe".
	lockCreation = `SELECT pg_advisory_xact_lock(x'746673'::int, x'616665'::int)`

	maxIdentifier         = 63
	insufficientPrivilege = "42501"
)

// ensureSchema checks before it creates, because IF NOT EXISTS needs the CREATE
// privilege even when it does nothing, and fails when two sessions race.
func (s *Store) ensureSchema(ctx context.Context) error {
	if len(s.schema) > maxIdentifier || strings.ContainsRune(s.schema, 0) {
		return errors.New("choose a name of at most 63 bytes, without NUL")
	}
	statements, err := s.missing(ctx)
	if err != nil || len(statements) == 0 {
		return err
	}
	// A client that stalled between two requests would keep the lock from everyone.
	// So all goes in one request, which the server runs as one transaction.
	_, err = s.pool.Exec(ctx, lockCreation+";"+strings.Join(statements, ";"))
	if err == nil {
		return nil
	}
	if left, readErr := s.missing(ctx); readErr == nil && len(left) == 0 {
		return nil // another client got there first
	}
	if sqlState(err) == insufficientPrivilege {
		return fmt.Errorf("%w; open the store once as a role that may create its schema and tables", err)
	}
	return err
}

// missing returns the statements that create whatever does not exist yet.
func (s *Store) missing(ctx context.Context) ([]string, error) {
	var statements, tables []string
	err := s.pool.QueryRow(ctx, `
		SELECT ARRAY(SELECT relname::text FROM pg_catalog.pg_class WHERE relnamespace = n.oid)
		FROM pg_catalog.pg_namespace n WHERE nspname = $1`, s.schema).Scan(&tables)
	if errors.Is(err, pgx.ErrNoRows) {
		statements = append(statements, `CREATE SCHEMA `+pgx.Identifier{s.schema}.Sanitize())
	} else if err != nil {
		return nil, err
	}
	for _, table := range []string{recordsTable, secretsTable} {
		if !slices.Contains(tables, table) {
			statements = append(statements, `CREATE TABLE `+pgx.Identifier{s.schema, table}.Sanitize()+` `+columns)
		}
	}
	return statements, nil
}
