// Package kubeconfig finds a Kubernetes API server and its credentials, without
// client-go. It handles tokens, passwords, client certificates and exec plugins
// that return a token.
package kubeconfig

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ErrNotConfigured means that no cluster is configured at all.
var ErrNotConfigured = errors.New("no Kubernetes cluster is configured")

// A Config is one cluster and one user of it. It holds credentials: do not print it.
type Config struct {
	// Server is the API server's URL, with no trailing slash.
	Server string
	// Namespace is the context's or the pod's own, or empty.
	Namespace string
	// InPod is true if Server is the cluster's internal address, which many clusters share.
	InPod bool

	cluster cluster
	user    user
}

type cluster struct {
	Server     string `yaml:"server"`
	CAFile     string `yaml:"certificate-authority"`
	CA         pem    `yaml:"certificate-authority-data"`
	ServerName string `yaml:"tls-server-name"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
	Proxy      string `yaml:"proxy-url"`
}

type user struct {
	Token     string  `yaml:"token"`
	TokenFile string  `yaml:"tokenFile"`
	Username  string  `yaml:"username"`
	Password  string  `yaml:"password"`
	CertFile  string  `yaml:"client-certificate"`
	Cert      pem     `yaml:"client-certificate-data"`
	KeyFile   string  `yaml:"client-key"`
	Key       pem     `yaml:"client-key-data"`
	Exec      *plugin `yaml:"exec"`
}

// pem is PEM text, which a kubeconfig holds in base64.
type pem string

func (p *pem) UnmarshalText(encoded []byte) error {
	text, err := base64.StdEncoding.DecodeString(string(encoded))
	*p = pem(text)
	return err
}

// An entry is a named cluster, user or context.
type entry struct {
	Name    string
	Cluster cluster
	User    user
	Context struct{ Cluster, User, Namespace string }
}

type file struct {
	CurrentContext            string `yaml:"current-context"`
	Clusters, Users, Contexts []entry
}

// A selection overrides the current context, or half of it.
type selection struct{ context, cluster, user string }

// Load finds the cluster as kubectl does: in the files that KUBECONFIG lists,
// else in ~/.kube/config, else from inside a pod.
func Load(getenv func(string) string) (*Config, error) {
	paths := filepath.SplitList(getenv("KUBECONFIG"))
	if home := cmp.Or(getenv("HOME"), getenv("USERPROFILE")); len(paths) == 0 && home != "" {
		paths = []string{filepath.Join(home, ".kube", "config")}
	}
	c, err := read(paths, selection{})
	if err != nil || c.Server != "" {
		return c, err
	}
	return inCluster(getenv, serviceAccountDir)
}

// from starts a relative path from dir.
func from(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// read merges the files that exist. The first to define a name wins.
func read(paths []string, want selection) (*Config, error) {
	var all file
	for _, path := range paths {
		f, err := readFile(path)
		if err != nil {
			return nil, err
		}
		want.context = cmp.Or(want.context, f.CurrentContext)
		all.Clusters = append(all.Clusters, f.Clusters...)
		all.Users = append(all.Users, f.Users...)
		all.Contexts = append(all.Contexts, f.Contexts...)
	}
	context, noContext := find("context", all.Contexts, want.context)
	cluster, noCluster := find("cluster", all.Clusters, cmp.Or(want.cluster, context.Context.Cluster))
	user, noUser := find("user", all.Users, cmp.Or(want.user, context.Context.User))
	if err := cmp.Or(noContext, noCluster, noUser); err != nil {
		return nil, fmt.Errorf("%w in %s", err, strings.Join(paths, " or "))
	}
	return &Config{
		Server:    serverURL(cluster.Cluster.Server),
		Namespace: context.Context.Namespace,
		cluster:   cluster.Cluster,
		user:      user.User,
	}, nil
}

func readFile(path string) (file, error) {
	var f file
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if yaml.Unmarshal(data, &f) != nil {
		// The parser's error quotes the file, which holds credentials.
		return f, fmt.Errorf("%s is not a valid kubeconfig; check it with `kubectl config view`", path)
	}
	dir := filepath.Dir(path)
	for i := range f.Clusters {
		c := &f.Clusters[i].Cluster
		c.CAFile = from(dir, c.CAFile)
	}
	for i := range f.Users {
		u := &f.Users[i].User
		u.TokenFile = from(dir, u.TokenFile)
		u.CertFile = from(dir, u.CertFile)
		u.KeyFile = from(dir, u.KeyFile)
		if u.Exec != nil && filepath.Base(u.Exec.Command) != u.Exec.Command {
			u.Exec.Command = from(dir, u.Exec.Command)
		}
	}
	return f, nil
}

func find(kind string, entries []entry, name string) (entry, error) {
	if name == "" {
		return entry{}, nil
	}
	for _, e := range entries {
		if e.Name == name {
			return e, nil
		}
	}
	return entry{}, fmt.Errorf("there is no %s %q", kind, name)
}

func serverURL(host string) string {
	if host != "" && !strings.Contains(host, "://") {
		host = "https://" + host
	}
	return strings.TrimRight(host, "/")
}

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

func inCluster(getenv func(string) string, accountDir string) (*Config, error) {
	host, port := getenv("KUBERNETES_SERVICE_HOST"), getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, fmt.Errorf("%w: there is no kubeconfig with a current context, and this is not a pod", ErrNotConfigured)
	}
	namespace, _ := os.ReadFile(filepath.Join(accountDir, "namespace")) // optional
	return &Config{
		Server:    "https://" + net.JoinHostPort(host, port),
		Namespace: strings.TrimSpace(string(namespace)),
		cluster:   cluster{CAFile: filepath.Join(accountDir, "ca.crt")},
		user:      user{TokenFile: filepath.Join(accountDir, "token")},
		InPod:     true,
	}, nil
}
