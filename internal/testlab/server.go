package testlab

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// RefusingAddress returns the near end of a connection. Nothing listens there, and no other test's server can take the port.
func RefusingAddress(t testing.TB) string {
	far, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = far.Close() })
	conn, err := net.Dial("tcp", far.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// Serve starts the server that command builds for a free port, waits until it
// is ready, and returns the port. Someone else may take the port first, so a
// server that exits is tried again.
func Serve(t testing.TB, command func(port string) *exec.Cmd, ready func(port string) bool) string {
	t.Helper()
	for try := 1; ; try++ {
		port := FreePort(t)
		p := Start(t, command(port))
		Eventually(t, p.Cmd.Path+" to be ready", func() bool { return p.Exited() || ready(port) })
		if !p.Exited() {
			return port
		}
		if try == 3 {
			t.Fatalf("%s exited:\n%s", p.Cmd, p.Output())
		}
	}
}

// Answers reports whether a GET of url returns 200.
func Answers(url string) bool {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(url)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Moto starts the AWS emulator and returns its endpoint.
func Moto(t testing.TB) string {
	t.Helper()
	moto := Tool(t, "moto_server")
	return "http://127.0.0.1:" + Serve(t,
		func(port string) *exec.Cmd { return exec.Command(moto, "-H", "127.0.0.1", "-p", port) },
		func(port string) bool { return Answers("http://127.0.0.1:" + port + "/moto-api/") })
}

// The credentials that [MinIO] accepts.
const (
	MinIOUser     = "test"
	MinIOPassword = "test-secret"
)

// MinIO starts a real S3 server and returns its endpoint.
func MinIO(t testing.TB) string {
	t.Helper()
	minio := Tool(t, "minio")
	return "http://127.0.0.1:" + Serve(t,
		func(port string) *exec.Cmd {
			cmd := exec.Command(minio, "server", "--address", "127.0.0.1:"+port, "--certs-dir", t.TempDir(), t.TempDir())
			cmd.Env = []string{"MINIO_ROOT_USER=" + MinIOUser, "MINIO_ROOT_PASSWORD=" + MinIOPassword, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "HOME=" + t.TempDir()}
			return cmd
		},
		func(port string) bool { return Answers("http://127.0.0.1:" + port + "/minio/health/cluster") })
}

// S3Block returns a terraform block for an s3 backend on [Moto], in the
// syntax of the binary under test. settings are extra lines, such as the locking.
func S3Block(endpoint, bucket, key string, settings ...string) string {
	connection := `use_path_style = true
    skip_requesting_account_id = true
    endpoints = { s3 = "URL", dynamodb = "URL", sts = "URL", iam = "URL" }`
	if BinaryName() == "terraform-1.5" {
		connection = `force_path_style = true
    endpoint = "URL"
    dynamodb_endpoint = "URL"
    sts_endpoint = "URL"
    iam_endpoint = "URL"`
	}
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket = %q
    key    = %q
    region = "us-east-1"
    skip_credentials_validation = true
    skip_metadata_api_check     = true
    %s
    %s
  }
}
`, bucket, key, strings.ReplaceAll(connection, "URL", endpoint), strings.Join(settings, "\n    "))
}

// Postgres starts an empty PostgreSQL server and returns a superuser's URL for it.
func Postgres(t testing.TB) string {
	t.Helper()
	bin := filepath.Dir(Tool(t, "postgres"))
	// Not t.TempDir: its parent is closed to the user that the server runs as.
	dir, err := os.MkdirTemp("", "tfsafe-postgres-") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir = dir
		if err := dropRoot(cmd, dir); err != nil {
			t.Fatal(err)
		}
		return cmd
	}
	if out, err := command("initdb", "-D", dir, "-A", "trust", "-U", "tf", "-N").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	port := Serve(t,
		func(port string) *exec.Cmd {
			return command("postgres", "-D", dir, "-p", port, "-c", "listen_addresses=127.0.0.1",
				"-c", "unix_socket_directories=", "-c", "fsync=off", "-c", "max_connections=200")
		},
		func(port string) bool {
			return command("pg_isready", "-h", "127.0.0.1", "-p", port, "-U", "tf").Run() == nil
		})
	return "postgres://tf@127.0.0.1:" + port + "/postgres?sslmode=disable"
}
