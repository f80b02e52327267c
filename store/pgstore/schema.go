package pgstore

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/store"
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
	undefinedTable        = "42P01"
)

// ensureSchema checks before it creates, because IF NOT EXISTS needs the CREATE
// privilege even when it does nothing, and fails when two sessions race.
func (s *Store) ensureSchema(ctx context.Context) error {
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
	return err
}

// missing returns the statements that create whatever does not exist yet.
func (s *Store) missing(ctx context.Context) ([]string, error) {
	var statements, tables []string
	err := s.pool.QueryRow(ctx, `
		SELECT ARRAY(SELECT relname::text FROM pg_catalog.pg_class WHERE relnamespace = n.oid)
		FROM pg_catalog.pg_namespace n WHERE nspname = $1`, s.opts.Schema).Scan(&tables)
	if errors.Is(err, pgx.ErrNoRows) {
		statements = append(statements, `CREATE SCHEMA `+pgx.Identifier{s.opts.Schema}.Sanitize())
	} else if err != nil {
		return nil, err
	}
	for _, table := range s.tables() {
		if !slices.Contains(tables, table) {
			statements = append(statements, `CREATE TABLE `+s.quoted(table)+` `+columns)
		}
	}
	return statements, nil
}

func (s *Store) tables() []string {
	return []string{s.opts.TablePrefix + recordsTable, s.opts.TablePrefix + secretsTable}
}

func (s *Store) quoted(table string) string { return pgx.Identifier{s.opts.Schema, table}.Sanitize() }

// isUncreated reports whether a statement failed only because nothing has been written yet.
func (s *Store) isUncreated(err error) bool {
	return s.opts.CreateOnWrite && sqlState(err) == undefinedTable
}

// explain adds to a denial the SQL that ends it, whether or not the tables exist.
func (s *Store) explain(err error) error {
	if sqlState(err) != insufficientPrivilege {
		return err
	}
	schema := pgx.Identifier{s.opts.Schema}.Sanitize()
	role := pgx.Identifier{s.pool.Config().ConnConfig.User}.Sanitize()
	statements := []string{"CREATE SCHEMA IF NOT EXISTS " + schema, "GRANT USAGE ON SCHEMA " + schema + " TO " + role}
	for _, table := range s.tables() {
		statements = append(statements,
			"CREATE TABLE IF NOT EXISTS "+s.quoted(table)+" "+columns,
			"GRANT SELECT, INSERT, UPDATE, DELETE ON "+s.quoted(table)+" TO "+role)
	}
	return &store.DeniedError{Err: err, Step: "have the database's administrator run", Grant: strings.Join(statements, "; ") + ";"}
}
