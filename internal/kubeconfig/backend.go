package kubeconfig

import (
	"cmp"
	"fmt"
	"path/filepath"
)

// A Backend is the settings of Terraform's kubernetes backend.
type Backend interface {
	Dir() string
	Path(name string) string
	Getenv(name string) string
	Setting(name string, envVars ...string) string
	Enabled(name string, envVars ...string) bool
	List(name string) []string
	Map(name string) map[string]string
}

// ForBackend finds the cluster as Terraform does, which ignores KUBECONFIG and
// ~/.kube/config unless a setting names them.
func ForBackend(b Backend) (*Config, error) {
	c, err := backendBase(b)
	if err != nil {
		return nil, err
	}
	if host := b.Setting("host", "KUBE_HOST"); host != "" {
		c.Server = serverURL(host)
		c.InPod = false
	}
	if c.Server == "" {
		return nil, fmt.Errorf("%w: set the backend's config_path, or KUBE_CONFIG_PATH, to a kubeconfig that exists", ErrNotConfigured)
	}
	override := func(field *string, name, envVar string) { *field = cmp.Or(b.Setting(name, envVar), *field) }
	override(&c.cluster.Proxy, "proxy_url", "KUBE_PROXY_URL")
	override((*string)(&c.cluster.CA), "cluster_ca_certificate", "KUBE_CLUSTER_CA_CERT_DATA")
	override((*string)(&c.user.Cert), "client_certificate", "KUBE_CLIENT_CERT_DATA")
	override((*string)(&c.user.Key), "client_key", "KUBE_CLIENT_KEY_DATA")
	override(&c.user.Username, "username", "KUBE_USER")
	override(&c.user.Password, "password", "KUBE_PASSWORD")
	override(&c.user.Token, "token", "KUBE_TOKEN")
	c.cluster.Insecure = b.Enabled("insecure", "KUBE_INSECURE")
	if command := b.Setting("exec.command"); command != "" {
		c.user.Exec = &plugin{APIVersion: b.Setting("exec.api_version"), Command: command, Args: b.List("exec.args"), dir: b.Dir()}
		for name, value := range b.Map("exec.env") {
			c.user.Exec.Env = append(c.user.Exec.Env, variable{name, value})
		}
	}
	return c, nil
}

func backendBase(b Backend) (*Config, error) {
	if b.Enabled("in_cluster_config", "KUBE_IN_CLUSTER_CONFIG") {
		return inCluster(b.Getenv, serviceAccountDir)
	}
	paths := b.List("config_paths")
	if path := b.Setting("config_path", "KUBE_CONFIG_PATH"); path != "" {
		paths = []string{path}
	} else if paths == nil {
		paths = filepath.SplitList(b.Getenv("KUBE_CONFIG_PATHS"))
	}
	for i, path := range paths {
		paths[i] = b.Path(path)
	}
	c, err := read(paths, selection{
		context: b.Setting("config_context", "KUBE_CTX"),
		cluster: b.Setting("config_context_cluster", "KUBE_CTX_CLUSTER"),
		user:    b.Setting("config_context_auth_info", "KUBE_CTX_AUTH_INFO"),
	})
	if err == nil && c.Server == "" && b.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return inCluster(b.Getenv, serviceAccountDir) // as client-go does, unasked
	}
	return c, err
}
