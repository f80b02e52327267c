package stores_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/auto/internal/stores"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// write opens spec and creates the key a/b.
func write(t *testing.T, spec string) {
	t.Helper()
	s, closeStore, err := stores.Open(t.Context(), spec, os.Getenv)
	if err != nil {
		t.Fatal(err)
	}
	defer closeStore()
	if _, err := s.Put(t.Context(), "a/b", []byte("value"), store.Absent); err != nil {
		t.Fatal(err)
	}
}

func TestDirectories(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("XDG_STATE_HOME", dir)
	for spec, root := range map[string]string{"": "tfsafe", "my store": "my store", filepath.Join(dir, "whole"): "whole"} {
		write(t, spec)
		if _, err := os.Stat(filepath.Join(dir, root, "a", "b.json")); err != nil {
			t.Errorf("--store %q: %v", spec, err)
		}
	}
}

func TestS3(t *testing.T) {
	moto := testlab.Moto(t)
	t.Setenv("AWS_ENDPOINT_URL", moto)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPut, moto+"/bucket", nil)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()

	write(t, "s3://bucket")
	t.Setenv("AWS_REGION", "")
	if _, _, err := stores.Open(t.Context(), "s3://bucket", os.Getenv); err == nil || !strings.Contains(err.Error(), "set AWS_REGION") {
		t.Errorf("Open without a region: %v", err)
	}
	write(t, "s3://bucket/team/?region=us-east-1") // would conflict if the prefix were ignored
}

func TestAPostgresThatFallsSilent(t *testing.T) {
	url := testlab.Postgres(t)
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	// Whoever creates the tables waits for this lock.
	if _, err := conn.Exec(t.Context(), `SELECT pg_advisory_lock(x'746673'::int, x'616665'::int)`); err != nil {
		t.Fatal(err)
	}
	if _, _, err := stores.Open(t.Context(), url+"&connect_timeout=1", os.Getenv); err == nil || !strings.Contains(err.Error(), "did not answer in 3 tries") {
		t.Errorf("Open = %v", err)
	}
}

func TestPostgres(t *testing.T) {
	url := testlab.Postgres(t)
	write(t, url)
	write(t, strings.Replace(url, "postgres://tf@", "postgresql://tf:p%40ss%2Fword@", 1)+"&schema=team")

	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var rows int
	if err := conn.QueryRow(t.Context(), `SELECT count(*) FROM (TABLE tfsafe.records UNION ALL TABLE team.records) t`).Scan(&rows); err != nil || rows != 2 {
		t.Errorf("the two schemas hold %d rows (error %v), want 2", rows, err)
	}

	server := strings.TrimSuffix(strings.TrimPrefix(url, "postgres://tf@"), "/postgres?sslmode=disable")
	for _, spec := range []string{
		"postgres://nobody:hunter2@SERVER/postgres",
		"postgres://tf:hunter2@SERVER/missing",
		"postgres://tf@SERVER/missing?password=hunter2",
		"postgres://tf@SERVER/postgres?passwd=hunter2",
		"postgres://tf@SERVER/postgres&password=hunter2",
		"postgres://tf@SERVER/postgres;password=hunter2",
		"postgres://tf@SERVER/postgres?schema=team?password=hunter2",
		"postgres://tf@SERVER/postgres?user=tf?password=hunter2",
		"postgres://tf@SERVER/postgres?user=tf;password=hunter2",
		"postgres://tf%3Ahunter2@SERVER/postgres",
	} {
		wantDiscreetRefusal(t, strings.Replace(spec, "SERVER", server, 1))
	}
}

func TestMistakesRevealNoSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	closed := testlab.RefusingAddress(t)
	for _, spec := range []string{
		"postgres://tf:hunter2@SERVER/db",
		"postgres://tf:hunter2@SERVER/db?sslmode=bogus",
		"postgres://tf:hunter2@SERVER/db?sslrootcert=missing&sslmode=verify-full&sslpassword=hunter2",
		"postgres://tf:hunter2%@SERVER/db",
		"postgres://tf:a@hunter2@SERVER/db",
		"postgres://SERVER/hunter2@SERVER/db",
		"postgres://SERVER?hunter2@SERVER/db",
		"postgres://SERVER#hunter2@SERVER/db",
		"postgres://tf:hunter2",
		"postgres:/tf:hunter2@SERVER/db",
		"POSTGRES://tf:hunter2@SERVER/db",
		" postgres://tf:hunter2@SERVER/db",
		"tf:hunter2@SERVER/db",
		"host=127.0.0.1 password=hunter2",
		"mysql://tf:hunter2@SERVER/db",
		"s3://key:hunter2@bucket/prefix",
		"s3://key:hun/hunter2@bucket/prefix",
		"s3://bucket/prefix?secret_key=hunter2",
		"s3://bucket/prefix?region=us-east-1;secret_key=hunter2",
		"s3://bucket/prefix?region=us-east-1?secret_key=hunter2",
		"s3://bucket/prefix&secret_key=hunter2",
		"s3://bucket/%zz?secret_key=hunter2",
	} {
		wantDiscreetRefusal(t, strings.ReplaceAll(spec, "SERVER", closed))
	}
}

func wantDiscreetRefusal(t *testing.T, spec string) {
	t.Helper()
	s, closeStore, err := stores.Open(t.Context(), spec, os.Getenv)
	switch {
	case err == nil:
		closeStore()
		t.Errorf("Open(%q) succeeded", spec)
	case s != nil, strings.Contains(err.Error(), "hunter2"):
		t.Errorf("Open(%q) = %v, %v", spec, s, err)
	}
}
