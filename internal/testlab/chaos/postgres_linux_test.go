package chaos

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// A postgres is a real server. All of a database's schemas share its advisory locks, so each schedule borrows a database.
type postgres struct {
	address *url.URL
	// A new database costs as much CPU time as a run.
	mu    sync.Mutex
	spare []string
}

func startPostgres(t *testing.T) *postgres {
	address, err := url.Parse(testlab.Postgres(t))
	must(t, err)
	p := &postgres{address: address}
	admin := p.connect(t, "postgres")
	defer admin.close()
	for _, name := range append(jobNames(), operator, foreigner) {
		admin.exec("CREATE ROLE " + name + " LOGIN SUPERUSER")
	}
	return p
}

// A database is a connection that no fault can hit.
type database struct {
	t    *testing.T
	name string
	conn *pgx.Conn
}

func (p *postgres) connect(t *testing.T, name string) *database {
	address := *p.address
	address.Path = name
	conn, err := pgx.Connect(t.Context(), address.String())
	must(t, err)
	return &database{t: t, name: name, conn: conn}
}

func (d *database) close() { _ = d.conn.Close(context.WithoutCancel(d.t.Context())) }

func (d *database) exec(statements string, args ...any) {
	_, err := d.conn.Exec(d.t.Context(), statements, args...)
	must(d.t, err)
}

// borrow returns an empty database until the test ends.
func (p *postgres) borrow(t *testing.T) *database {
	d := p.connect(t, p.take(t))
	t.Cleanup(func() {
		d.close()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.spare = append(p.spare, d.name)
	})
	d.exec(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND usename <> current_user;
DROP SCHEMA IF EXISTS terraform_remote_state, tfsafe CASCADE`)
	return d
}

func (p *postgres) take(t *testing.T) (name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.spare) > 0 {
		name, p.spare = p.spare[0], p.spare[1:]
		return name
	}
	name = "chaos" + strings.ToLower(rand.Text())
	admin := p.connect(t, "postgres")
	defer admin.close()
	admin.exec("CREATE DATABASE " + name + " STRATEGY FILE_COPY")
	return name
}

// keepVersions makes the pg backend's table with one state in it, and has it keep each version that follows.
func (d *database) keepVersions(workspace, state string) {
	d.exec(`CREATE SCHEMA terraform_remote_state;
SET search_path = terraform_remote_state;
CREATE TABLE states (id bigserial PRIMARY KEY, name text UNIQUE, data text);
CREATE TABLE versions (writer text DEFAULT session_user, workspace text, data text, at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO terraform_remote_state.versions (workspace, data) VALUES (NEW.name, NEW.data); RETURN NEW; END';
CREATE TRIGGER keep AFTER INSERT OR UPDATE ON states FOR EACH ROW EXECUTE FUNCTION keep()`)
	d.exec("INSERT INTO states (name, data) VALUES ($1, $2)", workspace, state)
}

// versionsAfter skips this many.
func (d *database) versionsAfter(count int) (versions []stateVersion) {
	rows, err := d.conn.Query(d.t.Context(), "SELECT writer, workspace, data, at FROM versions ORDER BY at OFFSET $1", count)
	must(d.t, err)
	var v stateVersion
	var document string
	_, err = pgx.ForEachRow(rows, []any{&v.writer, &v.workspace, &document, &v.time}, func() error {
		v.entries = entriesOf(document)
		versions = append(versions, v)
		return nil
	})
	must(d.t, err)
	return versions
}
