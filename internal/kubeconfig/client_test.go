package kubeconfig_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/kubeconfig"
	"github.com/tfsafe/tfsafe/internal/testlab"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// A cluster answers each request with the credentials that it carried.
type cluster struct {
	*testlab.Certificate
	t           *testing.T
	server, dir string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Certificate: testlab.NewCertificate(t), t: t, dir: t.TempDir()}
	c.server = "https://" + c.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("redirect"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		fmt.Fprint(w, r.Header.Get("Authorization"))
		for _, certificate := range r.TLS.PeerCertificates {
			fmt.Fprint(w, certificate.Subject)
		}
	}))
	c.write("ca.pem", string(c.CertPEM))
	return c
}

func (c *cluster) write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		c.t.Fatal(err)
	}
	return path
}

const trusted = "certificate-authority: ca.pem"

// client takes the fields of a kubeconfig's cluster and user, as YAML.
func (c *cluster) client(trust, user string) *http.Client {
	c.t.Helper()
	c.t.Setenv("KUBECONFIG", c.write("config", fmt.Sprintf(`{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
		clusters: [{name: a, cluster: {server: %q, %s}}], users: [{name: a, user: {%s}}]}`, c.server, trust, user)))
	config, err := kubeconfig.Load(os.Getenv)
	if err != nil {
		c.t.Fatal(err)
	}
	return clientOf(c.t, config)
}

func clientOf(t *testing.T, config *kubeconfig.Config) *http.Client {
	t.Helper()
	client, err := config.Client()
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func get(client *http.Client, url string) (string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), errors.Join(err, resp.Body.Close())
}

func (c *cluster) wantSeen(client *http.Client, want string) {
	c.t.Helper()
	if got, err := get(client, c.server); got != want || err != nil {
		c.t.Errorf("the server saw %q, %v; want %q", got, err, want)
	}
}

func wantRefusal(t *testing.T, client *http.Client, url, mention string) {
	t.Helper()
	if _, err := get(client, url); err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want an error that mentions %q and no secret", err, mention)
	}
}

func TestCredentials(t *testing.T) {
	c, encode := newCluster(t), base64.StdEncoding.EncodeToString
	c.write("key.pem", string(c.KeyPEM))
	for user, want := range map[string]string{
		"token: abc":                  "Bearer abc",
		"username: ann, password: pw": "Basic " + encode([]byte("ann:pw")),
		"client-certificate: ca.pem, client-key: key.pem":                                          "CN=testlab",
		"client-certificate-data: " + encode(c.CertPEM) + ", client-key-data: " + encode(c.KeyPEM): "CN=testlab",
	} {
		c.wantSeen(c.client(trusted, user), want)
	}
}

func TestTrust(t *testing.T) {
	c := newCluster(t)
	c.wantSeen(c.client("certificate-authority-data: "+base64.StdEncoding.EncodeToString(c.CertPEM), "token: abc"), "Bearer abc")
	c.wantSeen(c.client("insecure-skip-tls-verify: true", "token: abc"), "Bearer abc")
	wantRefusal(t, c.client("", "token: hunter2"), c.server, "certificate")
	wantRefusal(t, c.client(trusted+", tls-server-name: other.invalid", "token: hunter2"), c.server, "other.invalid")
}

func TestRotatedTokenIsUsed(t *testing.T) {
	c := newCluster(t)
	client := c.client(trusted, "tokenFile: token")
	for _, token := range []string{"first", "second"} {
		c.write("token", token+"\n")
		c.wantSeen(client, "Bearer "+token)
	}
}

func TestCredentialsGoToNoOtherServer(t *testing.T) {
	c := newCluster(t)
	other := "https://" + c.Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was asked") }))
	for _, url := range []string{other, c.server + "?redirect=" + other, strings.Replace(c.server, "https", "http", 1)} {
		wantRefusal(t, c.client(trusted, "token: hunter2"), url, "refusing")
	}
}

func TestPlugin(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the plugins are shell scripts")
	}
	c := newCluster(t)
	plugin := func(script string) *http.Client {
		c.write("runs", "")
		c.write("plugin", "#!/bin/sh\ncd \"$(dirname \"$0\")\"; printf x >>runs\n"+script)
		return c.client(trusted, "exec: {apiVersion: v7, command: ./plugin, args: [arg], env: [{name: TEAM, value: ops}]}")
	}

	lasting := plugin(`case $KUBERNETES_EXEC_INFO in *'"v7"'*) printf '{"status":{"token":"%s"}}' "$1-$TEAM-$(cat runs)";; esac`)
	c.wantSeen(lasting, "Bearer arg-ops-x")
	c.wantSeen(lasting, "Bearer arg-ops-x")

	expired := plugin(`printf '{"status":{"token":"%s","expirationTimestamp":"2001-01-01T00:00:00Z"}}' "$(cat runs)"`)
	c.wantSeen(expired, "Bearer x")
	c.wantSeen(expired, "Bearer xx")

	wantRefusal(t, plugin("echo hunter2; echo hunter2 >&2; exit 1"), c.server, "run it by hand")
	wantRefusal(t, plugin(`echo '{"status":{"clientKeyData":"hunter2"}}'`), c.server, "printed no token")
}
