package kubeconfig

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type env map[string]string

func (e env) get(name string) string { return e[name] }

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

const twoClusters = `
current-context: dev
contexts:
  - {name: dev, context: {cluster: dev, user: ann, namespace: sandbox}}
  - {name: prod, context: {cluster: prod, user: bob}}
clusters:
  - {name: dev, cluster: {server: "https://dev.invalid/"}}
  - {name: prod, cluster: {server: prod.invalid}}
users:
  - {name: ann, user: {token: anns}}
  - {name: bob, user: {token: bobs}}
`

func summary(c *Config) string {
	return strings.TrimSpace(c.Server + " " + c.user.Token + " " + c.Namespace)
}

func TestLoad(t *testing.T) {
	const dev = "https://dev.invalid anns sandbox"
	home := t.TempDir()
	both := write(t, home, ".kube/config", twoClusters)
	override := write(t, home, "override", "current-context: prod\nusers: [{name: bob, user: {token: renewed}}]")
	list := func(paths ...string) string { return strings.Join(paths, string(os.PathListSeparator)) }
	for name, test := range map[string]struct {
		env  env
		want string
	}{
		"the home directory":  {env{"HOME": home}, dev},
		"the first file wins": {env{"HOME": home, "KUBECONFIG": list(override, both)}, "https://prod.invalid renewed"},
		"a missing file":      {env{"KUBECONFIG": list(both+".missing", both, override)}, dev},
		"saved on Windows":    {env{"KUBECONFIG": write(t, home, "crlf", "\ufeff"+strings.ReplaceAll(twoClusters, "\n", "\r\n"))}, dev},
		"a file, in a pod":    {env{"HOME": home, "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "1"}, dev},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := Load(test.env.get)
			if err != nil {
				t.Fatal(err)
			}
			if got := summary(c); got != test.want || c.InPod {
				t.Errorf("got %q, in a pod: %t; want %q", got, c.InPod, test.want)
			}
		})
	}
	if _, err := Load(env{"HOME": t.TempDir()}.get); !errors.Is(err, ErrNotConfigured) {
		t.Errorf("with no kubeconfig: %v", err)
	}
}

func TestBadKubeconfigNamesTheCauseAndNoSecret(t *testing.T) {
	for content, want := range map[string]string{
		"users: hunter2": "not a valid kubeconfig",
		"users: [{name: a, user: {client-key-data: 'hunter2!'}}]":     "not a valid kubeconfig",
		strings.Replace(twoClusters, "context: dev", "context: x", 1): `no context "x"`,
		strings.Replace(twoClusters, "cluster: dev", "cluster: x", 1): `no cluster "x"`,
		strings.Replace(twoClusters, "user: ann", "user: x", 1):       `no user "x"`,
	} {
		path := write(t, t.TempDir(), "config", content)
		_, err := Load(env{"KUBECONFIG": path}.get)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want the file's name and %q", err, want)
		}
	}
}

func TestInPod(t *testing.T) {
	account := t.TempDir()
	write(t, account, "namespace", "deploy\n")
	write(t, account, "ca.crt", "the authority")
	c, err := inCluster(env{"KUBERNETES_SERVICE_HOST": "::1", "KUBERNETES_SERVICE_PORT": "443"}.get, account)
	if err != nil {
		t.Fatal(err)
	}
	if c.Server != "https://[::1]:443" || c.Namespace != "deploy" || !c.InPod || c.user.TokenFile != filepath.Join(account, "token") {
		t.Errorf("got %+v", c)
	}
	if ca, err := c.CA(); string(ca) != "the authority" {
		t.Errorf("CA = %q, %v", ca, err)
	}
}
