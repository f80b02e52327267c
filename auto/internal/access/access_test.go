package access

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

type env map[string]string

func (e env) get(name string) string { return e[name] }

// backend runs in an environment that has nothing of this process's.
func backend(t *testing.T, kind statelock.BackendType, s testlab.Settings, e env) *statelock.Backend {
	t.Helper()
	b, err := statelock.ReadBackend(testlab.Recorded(t, string(kind), s), &statelock.BackendOptions{Getenv: e.get})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// home returns a directory that holds these files.
func home(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestGoogleDefaultCredentialsAreTerraforms(t *testing.T) {
	signIn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q}`, r.PostFormValue("refresh_token"))
	})
	user := func(name string) string {
		return fmt.Sprintf(`{"type":"authorized_user","client_id":"c","client_secret":"s","refresh_token":%q,"token_uri":%q}`, name, signIn)
	}
	dir := home(t, map[string]string{
		".config/gcloud/application_default_credentials.json": user("gcloud"), "named": user("named"), "process": user("process"),
	})
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(dir, "process"))
	for want, file := range map[string]string{"gcloud": "", "named": filepath.Join(dir, "named")} {
		e := env{"HOME": dir, "APPDATA": filepath.Join(dir, ".config"), "GOOGLE_APPLICATION_CREDENTIALS": file}
		tokens, err := googleTokens(t.Context(), Environment(e.get), "")
		if err != nil {
			t.Fatal(err)
		}
		if token, err := tokens.Token(); err != nil || token.AccessToken != want {
			t.Errorf("got %+v, %v; want %s", token, err, want)
		}
	}
	pasted := Environment(env{"GOOGLE_APPLICATION_CREDENTIALS": user("hunter2")}.get)
	if _, err := Google(t.Context(), pasted); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with the key in place of its file's name: %v", err)
	}
}

func TestOutsideGooglesPublicCloudAKeySignsItsOwnToken(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	exchange := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a token was asked for") })
	credentials := fmt.Sprintf(`{"type":"service_account","client_email":"state@lab","token_uri":%q,"private_key":%q}`,
		exchange, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	b := backend(t, statelock.GCS, testlab.Settings{"credentials": credentials, "universe_domain": "cloud.invalid"}, nil)
	tokens, err := googleTokens(t.Context(), b, "")
	if err != nil {
		t.Fatal(err)
	}
	if token, err := tokens.Token(); err != nil || strings.Count(token.AccessToken, ".") != 2 {
		t.Errorf("got %+v, %v; want a JWT", token, err)
	}
}

func TestGoogleImpersonation(t *testing.T) {
	var seen testlab.Buffer
	iam := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("Authorization") != "Bearer allowed" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprintf(&seen, "%s %s", r.URL.Path, body)
		fmt.Fprint(w, `{"accessToken":"borrowed","expireTime":"2999-01-01T00:00:00Z"}`)
	})
	impersonate := func(own string) (string, error) {
		tokens, err := googleTokens(t.Context(), backend(t, statelock.GCS, testlab.Settings{
			"access_token": own, "impersonate_service_account": "state@lab", "impersonate_service_account_delegates": []string{"hop@lab"},
		}, nil), iam+"/")
		if err != nil {
			t.Fatal(err)
		}
		token, err := tokens.Token()
		if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}

	if token, err := impersonate("allowed"); token != "borrowed" {
		t.Errorf("got %q, %v", token, err)
	}
	const want = `/projects/-/serviceAccounts/state@lab:generateAccessToken ` +
		`{"delegates":["projects/-/serviceAccounts/hop@lab"],"scope":["` + storageScope + `"]}`
	if seen.String() != want {
		t.Errorf("got %s, want %s", &seen, want)
	}
	if _, err := impersonate("denied"); err == nil || !strings.Contains(err.Error(), "serviceAccountTokenCreator") {
		t.Errorf("got %v, want the role that is missing", err)
	}
}

func TestPostgresFillsGapsFromTerraformsVariables(t *testing.T) {
	for _, name := range []string{"PGHOST", "PGUSER", "PGDATABASE", "PGPASSWORD"} {
		t.Setenv(name, "process")
	}
	t.Setenv("PGPORT", "1")
	t.Setenv("PGSSLMODE", "require")
	const password = `a b+'c\&d=%`
	given := env{"PGHOST": "given.invalid", "PGPORT": "2", "PGUSER": "given", "PGDATABASE": "given", "PGPASSWORD": password}
	for _, c := range []struct {
		conn string
		env  env
		want string
	}{
		{"", given, "given:" + password + "@given.invalid:2/given"},
		{"postgres://", given, "given:" + password + "@given.invalid:2/given"},
		{"host=own.invalid password='o n'", given, "given:o n@own.invalid:2/given"},
		{"postgres://own@own.invalid/own?sslmode=disable", given, "own:" + password + "@own.invalid:2/own"},
		{"postgresql://own:own@[::1]:3?dbname=own", given, "own:own@::1:3/own"},
		{"postgres://a.invalid:3,b.invalid:4/own?password=own", given, "given:own@a.invalid:3/own"},
		{"postgres://own@own.invalid/own?passfile=absent", nil, "own:@own.invalid:5432/own"},
	} {
		cfg, err := Postgres(Environment(c.env.get), c.conn)
		if err != nil {
			t.Fatalf("%q: %v", c.conn, err)
		}
		conn := cfg.ConnConfig
		if got := fmt.Sprintf("%s:%s@%s:%d/%s", conn.User, conn.Password, conn.Host, conn.Port, conn.Database); got != c.want {
			t.Errorf("%q gives %s, want %s", c.conn, got, c.want)
		}
	}
}

// Behind PgBouncer, the next request may reach another session. So none may rely on what an earlier one prepared.
func TestPostgresPreparesNoStatementUnlessAskedTo(t *testing.T) {
	for conn, want := range map[string]pgx.QueryExecMode{
		"postgres://own@own.invalid/own":                                         pgx.QueryExecModeCacheDescribe,
		"postgres://own@own.invalid/own?default_query_exec_mode=simple_protocol": pgx.QueryExecModeSimpleProtocol,
	} {
		cfg, err := Postgres(Environment(env{}.get), conn)
		if err != nil {
			t.Fatal(err)
		}
		if got := cfg.ConnConfig.DefaultQueryExecMode; got != want {
			t.Errorf("%s gives %v, want %v", conn, got, want)
		}
	}
}
