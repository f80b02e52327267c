package kubeconfig_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tfsafe/tfsafe/internal/kubeconfig"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

type (
	settings = testlab.Settings
	env      map[string]string
)

func forBackend(t *testing.T, s settings, e env) (*kubeconfig.Config, error) {
	t.Helper()
	b, err := statelock.ReadBackend(testlab.Recorded(t, "kubernetes", s), &statelock.BackendOptions{Getenv: func(name string) string { return e[name] }})
	if err != nil {
		return nil, err
	}
	return kubeconfig.ForBackend(b)
}

func TestForBackend(t *testing.T) {
	c := newCluster(t)
	path := c.write("config", fmt.Sprintf(`
current-context: dev
contexts: [{name: dev, context: {cluster: dev, user: ann}}, {name: prod, context: {cluster: prod, user: bob}}]
clusters: [{name: dev, cluster: {server: "https://127.0.0.1:1"}}, {name: prod, cluster: {server: %q, %s}}]
users: [{name: ann, user: {token: anns}}, {name: bob, user: {token: bobs}}]`, c.server, trusted))

	for name, test := range map[string]struct {
		settings settings
		env      env
		want     string
	}{
		"a context":          {settings{"config_path": path, "config_context": "prod"}, nil, "Bearer bobs"},
		"half a context":     {settings{"config_paths": []string{path}, "config_context_cluster": "prod"}, nil, "Bearer anns"},
		"the environment":    {nil, env{"KUBE_CONFIG_PATHS": path, "KUBE_CTX": "prod", "KUBE_CTX_AUTH_INFO": "ann"}, "Bearer anns"},
		"the home directory": {settings{"config_path": "~/config", "config_context": "prod"}, env{"HOME": c.dir}, "Bearer bobs"},
		"settings over the file": {
			settings{"config_path": path, "host": c.server, "cluster_ca_certificate": string(c.CertPEM), "token": "inline"},
			env{"KUBE_TOKEN": "overruled"}, "Bearer inline",
		},
		"no file": {
			settings{"host": c.server, "insecure": true, "client_certificate": string(c.CertPEM), "client_key": string(c.KeyPEM)}, nil, "CN=testlab",
		},
	} {
		config, err := forBackend(t, test.settings, test.env)
		if err != nil || config.Server != c.server {
			t.Fatalf("%s: got %+v, %v", name, config, err)
		}
		if got, err := get(clientOf(t, config), c.server); got != test.want {
			t.Errorf("%s: the server saw %q, %v; want %q", name, got, err, test.want)
		}
	}

	// Following kubectl's variable could mean judging another cluster's lock.
	if _, err := forBackend(t, nil, env{"KUBECONFIG": path}); !errors.Is(err, kubeconfig.ErrNotConfigured) {
		t.Errorf("with only KUBECONFIG: %v", err)
	}
}
