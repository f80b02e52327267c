// Package pgstore keeps tfsafe's records in PostgreSQL.
//
// It promises the contract of [store.Store] on a primary server. Writes are as
// durable as that server makes them: synchronous_commit = off, or a failover to
// an asynchronous replica, can lose some. It does not encrypt, and never repeats
// a write whose reply was lost.
//
// Keys under secrets/ are rows of the table secrets, and all others of the
// table records, so that the two can be granted separately.
package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/store"
)

const (
	defaultSchema        = "tfsafe"
	serializationFailure = "40001"
)

// Options adjust [New].
type Options struct {
	// Schema holds the store's tables. The default is "tfsafe".
	Schema string
	// TablePrefix goes before the tables' names, in a schema that has other uses.
	TablePrefix string
	// CreateOnWrite leaves creating the schema and tables to the first write, so
	// that a role that only reads can open the store. Until then it is empty.
	CreateOnWrite bool
}

// A Store is a [store.Store] in one schema of a database.
type Store struct {
	pool *pgxpool.Pool
	opts Options
}

// New returns the store in pool's database, creating its schema and tables if
// they are missing. Any number of processes may do that at once, and no CREATE
// privilege is needed afterwards. The caller closes pool. opts may be nil.
func New(ctx context.Context, pool *pgxpool.Pool, opts *Options) (*Store, error) {
	if pool == nil {
		return nil, errors.New("a PostgreSQL store needs a connection pool")
	}
	s := &Store{pool: pool, opts: *cmp.Or(opts, &Options{})}
	s.opts.Schema = cmp.Or(s.opts.Schema, defaultSchema)
	for _, name := range append(s.tables(), s.opts.Schema) {
		if len(name) > maxIdentifier || strings.ContainsRune(name, 0) {
			return nil, fmt.Errorf("the PostgreSQL store cannot use the name %q; choose a name of at most 63 bytes, without NUL", name)
		}
	}
	if s.opts.CreateOnWrite {
		return s, nil
	}
	if err := s.ensureSchema(ctx); err != nil {
		return nil, fmt.Errorf("opening the PostgreSQL store in schema %q: %w", s.opts.Schema, s.explain(err))
	}
	return s, nil
}

// String returns postgres://host:port/database, with ?schema= unless that is
// the default. It leaves out the user, who may differ between clients.
func (s *Store) String() string {
	conn := s.pool.Config().ConnConfig
	query := url.Values{}
	port := strconv.Itoa(int(conn.Port))
	u := url.URL{Scheme: "postgres", Path: "/" + cmp.Or(conn.Database, conn.User)}
	if network, _ := pgconn.NetworkAddress(conn.Host, conn.Port); network == "unix" {
		query = url.Values{"host": {conn.Host}, "port": {port}}
	} else {
		u.Host = net.JoinHostPort(strings.ToLower(conn.Host), port)
	}
	if s.opts.Schema != defaultSchema {
		query.Set("schema", s.opts.Schema)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	table, err := s.tableFor(key)
	if err != nil {
		return nil, store.Absent, err
	}
	var value []byte
	var version store.Version
	err = s.pool.QueryRow(ctx, `SELECT value, version FROM `+table+` WHERE key = $1`, key).Scan(&value, &version)
	if errors.Is(err, pgx.ErrNoRows) || s.isUncreated(err) {
		err = store.ErrNotFound
	}
	if err != nil {
		return nil, store.Absent, fmt.Errorf("%s: %w", key, s.explain(err))
	}
	return value, version, nil
}

// Put implements [store.Store].
func (s *Store) Put(ctx context.Context, key string, value []byte, expected store.Version) (store.Version, error) {
	table, err := s.tableFor(key)
	if err != nil {
		return store.Absent, err
	}
	if value == nil {
		value = []byte{} // pgx sends nil as NULL
	}
	version := rand.Text()
	if expected == store.Absent {
		err = s.changeRow(ctx, `INSERT INTO `+table+` (key, value, version) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, key, value, version)
	} else {
		err = s.changeRow(ctx, `UPDATE `+table+` SET value = $2, version = $3 WHERE key = $1 AND version = $4`, key, value, version, string(expected))
	}
	if err != nil {
		return store.Absent, fmt.Errorf("%s: %w", key, s.explain(err))
	}
	return store.Version(version), nil
}

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, key string, expected store.Version) error {
	table, err := s.tableFor(key)
	if err != nil {
		return err
	}
	if err := s.changeRow(ctx, `DELETE FROM `+table+` WHERE key = $1 AND version = $2`, key, string(expected)); err != nil {
		return fmt.Errorf("%s: %w", key, s.explain(err))
	}
	return nil
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, parent string) ([]string, error) {
	table, err := s.tableFor(parent)
	if err != nil {
		return nil, err
	}
	// "0" is the byte after "/", so this is one range of the primary key.
	// CollectRows reports the query's error.
	rows, _ := s.pool.Query(ctx, `SELECT key FROM `+table+` WHERE key > $1 AND key < $2 ORDER BY key`, parent+"/", parent+"0")
	keys, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if s.isUncreated(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", parent, s.explain(err))
	}
	return keys, nil
}

// changeRow runs a conditional statement, which conflicts if it matches no row.
func (s *Store) changeRow(ctx context.Context, statement string, args ...any) error {
	created := false
	for {
		tag, err := s.pool.Exec(ctx, statement, args...)
		switch {
		case s.isUncreated(err) && !created:
			if err := s.ensureSchema(ctx); err != nil {
				return err
			}
			created = true
			continue
		case sqlState(err) == serializationFailure:
			continue // rolled back, under an isolation level stricter than we need
		case err == nil && tag.RowsAffected() == 0:
			return store.ErrConflict
		}
		return err
	}
}

// tableFor checks key and returns the quoted name of its table.
func (s *Store) tableFor(key string) (string, error) {
	table := recordsTable
	if top, _, _ := strings.Cut(key, "/"); top == "secrets" {
		table = secretsTable
	}
	return s.quoted(s.opts.TablePrefix + table), store.CheckKey(key)
}

func sqlState(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}
