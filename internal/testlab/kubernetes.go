package testlab

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tfsafe/tfsafe/internal/bearer"
)

// A Cluster is a real Kubernetes API server with no nodes and no controllers.
type Cluster struct {
	Server string
	// Client authenticates as an administrator.
	Client *http.Client
	// Kubeconfig is the path of a file that does the same.
	Kubeconfig string
}

// Kubernetes starts etcd and kube-apiserver. Pods need no service account, and
// stay as they are written.
func Kubernetes(t testing.TB) *Cluster {
	t.Helper()
	const token = "test-token"
	apiserver, etcd, cert, dir := Tool(t, "kube-apiserver"), startEtcd(t), NewCertificate(t), t.TempDir()
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	tokens := write("tokens.csv", token+",tester,1,system:masters\n")

	c := &Cluster{}
	Serve(t,
		func(port string) *exec.Cmd {
			server := &url.URL{Scheme: "https", Host: "127.0.0.1:" + port}
			c.Server, c.Client = server.String(), bearer.Client(&http.Client{Transport: cert.Transport()}, server, token)
			return exec.Command(apiserver, "--etcd-servers", etcd, "--secure-port", port,
				"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
				"--tls-cert-file", cert.CertFile, "--tls-private-key-file", cert.KeyFile, "--token-auth-file", tokens,
				"--service-account-key-file", cert.KeyFile, "--service-account-signing-key-file", cert.KeyFile,
				"--service-account-issuer", c.Server, "--service-cluster-ip-range", "10.0.0.0/24",
				"--disable-admission-plugins", "ServiceAccount")
		},
		func(string) bool { return c.has("/readyz") && c.has("/api/v1/namespaces/default") })

	c.Kubeconfig = write("kubeconfig", fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: tester}}]
clusters: [{name: lab, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: tester, user: {token: %q}}]
`, c.Server, cert.CertFile, token))
	return c
}

func (c *Cluster) has(path string) bool {
	resp, err := c.Client.Get(c.Server + path)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

func startEtcd(t testing.TB) string {
	t.Helper()
	etcd := Tool(t, "etcd")
	return "http://127.0.0.1:" + Serve(t,
		func(port string) *exec.Cmd {
			client, peer := "http://127.0.0.1:"+port, "http://127.0.0.1:"+FreePort(t)
			return exec.Command(etcd, "--data-dir", t.TempDir(), "--listen-client-urls", client, "--advertise-client-urls", client,
				"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
		},
		func(port string) bool { return Answers("http://127.0.0.1:" + port + "/health") })
}
