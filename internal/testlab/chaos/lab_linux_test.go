package chaos

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
)

var (
	// buildEnv is from before [testlab.Isolate], since Go may have modules to fetch.
	buildEnv = os.Environ()
	binDir   string
)

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "tfsafe-chaos-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	testlab.Isolate()
	m.Run()
}

func shell(script string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-ec", script}, args...)...)
	cmd.Dir, cmd.Env = testlab.Root(), buildEnv
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, out)
	}
	return nil
}

var buildTfsafe = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "tfsafe")
	return path, shell(`go build -buildvcs=false -o "$0" ./cmd/tfsafe`, path)
})

// inNamespace is followed by a command. The shell is PID 1, so the whole
// namespace ends with that command, as a container does.
var inNamespace = []string{"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", `"$@"; exit $?`, "sh"}

var tryNamespace = sync.OnceValue(func() error { return shell(`"$0" "$@" true`, inNamespace...) })

// A lab has the servers that schedules share. Each schedule gets its own bucket or database.
type lab struct {
	// moto has one thread at work, so on a busy machine a single one falls far behind.
	accounts []*awslab.Account
	buckets  atomic.Int64
	postgres *url.URL
}

func newLab(t *testing.T, accounts int) *lab {
	l := &lab{}
	for range accounts {
		l.accounts = append(l.accounts, awslab.Start(t))
	}
	var err error
	l.postgres, err = url.Parse(testlab.Postgres(t))
	must(t, err)
	for _, name := range append(jobNames(), operator, foreigner) {
		l.sql(t, "postgres", "CREATE ROLE "+name+" LOGIN SUPERUSER")
	}
	l.sql(t, "postgres", "CREATE DATABASE "+stateTemplate)
	l.sql(t, stateTemplate, keepVersions)
	return l
}

// sql runs statements, which select versions of a state or nothing.
func (l *lab) sql(t *testing.T, database, statement string) []stateVersion {
	ctx := context.WithoutCancel(t.Context())
	address := *l.postgres
	address.Path = database
	conn, err := pgx.Connect(ctx, address.String())
	must(t, err)
	defer conn.Close(ctx)
	rows, err := conn.Query(ctx, statement, pgx.QueryExecModeSimpleProtocol)
	must(t, err)
	versions, err := pgx.CollectRows(rows, pgx.RowToStructByPos[stateVersion])
	must(t, err)
	return versions
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
