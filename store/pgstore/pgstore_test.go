package pgstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/pgstore"
	"github.com/tfsafe/tfsafe/store/storetest"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// One server serves every case, each in a schema of its own.
func TestOnPostgres(t *testing.T) {
	url := testlab.Postgres(t)
	for name, settings := range map[string]string{
		"conformance":                   "&pool_max_conns=8",
		"conformance on one connection": "&pool_max_conns=1",
		"conformance when serializable": "&pool_max_conns=8&default_transaction_isolation=serializable",
	} {
		t.Run(name, func(t *testing.T) {
			pool := connect(t, url+settings, nil)
			storetest.Run(t, func(t *testing.T) store.Store { return open(t, pool, rand.Text()) })
		})
	}
	for name, test := range map[string]func(*testing.T, string){
		"racing to create the schema": testRacingCreation,
		"a stalled creator":           testStalledCreator,
		"schema names are text":       testSchemaNames,
		"long listing":                testLongListing,
		"least privileges":            testLeastPrivileges,
		"no connection to spare":      testConnectionLimit,
		"blocked write":               testBlockedWrite,
		"lost reply":                  testLostReply,
	} {
		t.Run(name, func(t *testing.T) { test(t, url) })
	}
}

func testRacingCreation(t *testing.T, url string) {
	pool := connect(t, url+"&pool_max_conns=10", nil)
	for range 5 {
		opts := &pgstore.Options{Schema: rand.Text()}
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				if _, err := pgstore.New(t.Context(), pool, opts); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
}

// A creator stalls at each reply in turn, until another store in the database has been created.
func testStalledCreator(t *testing.T, url string) {
	other := connect(t, url+"&lock_timeout=10s", nil)
	var stalls atomic.Int32
	open(t, connect(t, url, func(cfg *pgxpool.Config) {
		dial := cfg.ConnConfig.DialFunc
		cfg.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return stallingConn{conn, func() {
				stalls.Add(1)
				if _, err := pgstore.New(t.Context(), other, &pgstore.Options{Schema: rand.Text()}); err != nil {
					t.Error(err)
				}
			}}, err
		}
	}), rand.Text())
	if stalls.Load() == 0 {
		t.Error("the creator never stalled")
	}
}

// A stallingConn holds back each reply until stall returns.
type stallingConn struct {
	net.Conn
	stall func()
}

func (c stallingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.stall()
	}
	return n, err
}

func testSchemaNames(t *testing.T, url string) {
	pool := connect(t, url, nil)
	const odd = `Team "a"; b.c $1 --`
	create(t, open(t, pool, odd), "key")
	wantValue(t, open(t, pool, odd), "key")
	// PostgreSQL would silently shorten the one, and pgx the other.
	for _, name := range []string{strings.Repeat("x", 64), "a\x00b"} {
		if _, err := pgstore.New(t.Context(), pool, &pgstore.Options{Schema: name}); err == nil {
			t.Errorf("New accepted the schema %q", name)
		}
	}
}

func testLongListing(t *testing.T, url string) {
	pool := connect(t, url, nil)
	s := open(t, pool, "listing")
	exec(t, pool, `INSERT INTO listing.records SELECT parent || n, '', 'v' FROM generate_series(1, 5000) n, unnest('{a/,a-/,a0/}'::text[]) parent`)
	keys, err := s.List(t.Context(), "a")
	if err != nil || len(keys) != 5000 || !slices.IsSorted(keys) {
		t.Errorf("List gave %d keys (sorted: %t, error %v), want 5000", len(keys), slices.IsSorted(keys), err)
	}
}

// These are the grants in docs/stores.md.
func testLeastPrivileges(t *testing.T, url string) {
	owner := connect(t, url, nil)
	exec(t, owner, `CREATE ROLE runner LOGIN`)
	runner := connect(t, url+"&user=runner", nil)
	if _, err := pgstore.New(t.Context(), runner, nil); err == nil || !strings.Contains(err.Error(), "CREATE SCHEMA IF NOT EXISTS") {
		t.Errorf("New without the schema: %v", err)
	}

	recovery := open(t, owner, "")
	exec(t, owner, `
		GRANT USAGE ON SCHEMA tfsafe TO runner;
		GRANT SELECT, INSERT, UPDATE, DELETE ON tfsafe.records TO runner;
		GRANT INSERT ON tfsafe.secrets TO runner`)
	s := open(t, runner, "")
	version, err := s.Put(t.Context(), "open/run", nil, create(t, s, "open/run"))
	if err := errors.Join(err, s.Delete(t.Context(), "open/run", version)); err != nil {
		t.Error(err)
	}
	create(t, s, "secrets/state")
	if _, err := s.Put(t.Context(), "secrets/state", nil, store.Absent); !errors.Is(err, store.ErrConflict) {
		t.Errorf("saving a secret twice: %v", err)
	}
	_, _, err = s.Get(t.Context(), "secrets/state")
	wantSQLState(t, err, "42501")
	wantValue(t, recovery, "secrets/state")
}

func testConnectionLimit(t *testing.T, url string) {
	owner := connect(t, url, nil)
	exec(t, owner, `CREATE ROLE limited LOGIN; CREATE SCHEMA AUTHORIZATION limited`)
	pool := connect(t, url+"&user=limited", nil)
	s := open(t, pool, "limited")

	exec(t, owner, `ALTER ROLE limited CONNECTION LIMIT 0`)
	pool.Reset()
	_, _, err := s.Get(t.Context(), "key")
	wantSQLState(t, err, "53300")
	_, err = s.Put(t.Context(), "key", nil, store.Absent)
	wantSQLState(t, err, "53300")

	exec(t, owner, `ALTER ROLE limited CONNECTION LIMIT -1`)
	create(t, s, "key")
}

func testBlockedWrite(t *testing.T, url string) {
	pool := connect(t, url, nil)
	s := open(t, pool, "blocked")
	version := create(t, s, "key")
	err := pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(t.Context(), `SELECT FROM blocked.records FOR UPDATE`); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result := make(chan error, 1)
		go func() { result <- s.Delete(ctx, "key", version) }()
		testlab.Eventually(t, "the write to block", func() (blocked bool) {
			return tx.QueryRow(t.Context(), `SELECT count(*) > 0 FROM pg_locks WHERE NOT granted`).Scan(&blocked) == nil && blocked
		})
		wantValue(t, s, "key")
		cancel()
		return <-result
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Delete: %v", err)
	}
}

func testLostReply(t *testing.T, url string) {
	var lose atomic.Bool
	s := open(t, connect(t, url+"&pool_max_conns=1&default_query_exec_mode=exec", func(cfg *pgxpool.Config) {
		cfg.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
		dial := cfg.ConnConfig.DialFunc
		cfg.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return lossyConn{conn, &lose}, err
		}
	}), "lost")

	lose.Store(true)
	// A retry would meet its own row, and report a conflict for a write that happened.
	if _, err := s.Put(t.Context(), "key", []byte("value"), store.Absent); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("Put: %v; want an error that leaves the outcome open", err)
	}
	wantValue(t, s, "key")
}

// A lossyConn drops the next reply once it arrives, and hangs up.
type lossyConn struct {
	net.Conn
	lose *atomic.Bool
}

func (c lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.lose.Swap(false) {
		return 0, errors.Join(io.ErrUnexpectedEOF, c.Close())
	}
	return n, err
}

func connect(t *testing.T, url string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	if adjust != nil {
		adjust(cfg)
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

func open(t *testing.T, pool *pgxpool.Pool, schema string) store.Store {
	t.Helper()
	s, err := pgstore.New(t.Context(), pool, &pgstore.Options{Schema: schema})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func exec(t *testing.T, pool *pgxpool.Pool, statements string) {
	t.Helper()
	if _, err := pool.Exec(t.Context(), statements); err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, s store.Store, key string) store.Version {
	t.Helper()
	version, err := s.Put(t.Context(), key, []byte("value"), store.Absent)
	if err != nil {
		t.Fatal(err)
	}
	return version
}

func wantValue(t *testing.T, s store.Store, key string) {
	t.Helper()
	if got, _, err := s.Get(t.Context(), key); err != nil || string(got) != "value" {
		t.Errorf("Get(%s) = %q, %v", key, got, err)
	}
}

func wantSQLState(t *testing.T, err error, want string) {
	t.Helper()
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != want {
		t.Errorf("got %v, want SQLSTATE %s", err, want)
	}
}
