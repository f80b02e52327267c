// Package access builds clients for the clouds and for PostgreSQL, with the
// endpoints and credentials that Terraform itself would use.
//
// Terraform's environment need not be this process's, and the SDKs read only
// the process's. So this package does the reading that they usually do.
// Programs that they start, such as az or a credential_process, still inherit
// the process's environment.
//
// Settings hold secrets, so no error here repeats their values.
package access

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// SignInTimeout bounds a request for a token, since token sources take no context.
const SignInTimeout = 15 * time.Second

// Settings are where a client's configuration comes from: a [statelock.Backend], whose
// arguments win over Terraform's environment, or an [Environment] alone.
type Settings interface {
	Setting(name string, envVars ...string) string
	Has(name string) bool
	Accepts(name string) bool
	Enabled(name string, envVars ...string) bool
	List(name string) []string
	Map(name string) map[string]string
	Path(name string) string
	Getenv(name string) string
}

// An Environment is the [Settings] of a client that belongs to no backend.
type Environment func(name string) string

// Setting returns the first of envVars that is set.
func (e Environment) Setting(_ string, envVars ...string) (value string) {
	for _, name := range envVars {
		value = cmp.Or(value, e(name))
	}
	return value
}

// Enabled is [Environment.Setting] for a boolean.
func (e Environment) Enabled(name string, envVars ...string) bool {
	enabled, _ := strconv.ParseBool(e.Setting(name, envVars...))
	return enabled
}

// Has returns false.
func (Environment) Has(string) bool { return false }

// Accepts returns false.
func (Environment) Accepts(string) bool { return false }

// List returns nil.
func (Environment) List(string) []string { return nil }

// Map returns nil.
func (Environment) Map(string) map[string]string { return nil }

// Path expands a leading ~/.
func (e Environment) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return inHome(e, rest)
	}
	return name
}

// Getenv calls e.
func (e Environment) Getenv(name string) string { return e(name) }

func variable(s Settings, names ...string) string { return Environment(s.Getenv).Setting("", names...) }

func switchedOn(s Settings, name string) bool { return Environment(s.Getenv).Enabled("", name) }

func inHome(s Settings, name string) string {
	home := variable(s, "HOME", "USERPROFILE")
	if home == "" {
		if me, err := user.Current(); err == nil {
			home = me.HomeDir
		}
	}
	return filepath.Join(home, name)
}

// Transport returns a transport with the same proxies and extra certificate authorities as Terraform.
func Transport(s Settings) *http.Transport {
	t := &http.Transport{ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: 10 * time.Second}
	configureTransport(t, s)
	return t
}

var ownBundle = os.Getenv("SSL_CERT_FILE")

func configureTransport(t *http.Transport, s Settings) {
	proxies := httpproxy.Config{
		HTTPProxy:  s.Setting("http_proxy", "HTTP_PROXY", "http_proxy"),
		HTTPSProxy: cmp.Or(s.Setting("https_proxy", "HTTPS_PROXY", "https_proxy"), s.Setting("http_proxy")),
		NoProxy:    s.Setting("no_proxy", "NO_PROXY", "no_proxy"),
	}
	proxyFor := proxies.ProxyFunc()
	t.Proxy = func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) }
	t.TLSClientConfig = cmp.Or(t.TLSClientConfig, &tls.Config{})
	// Parsing a bundle takes tens of milliseconds, and Go does that for the process's own when it is first needed.
	bundle := s.Path(s.Getenv("SSL_CERT_FILE"))
	if bundle == ownBundle && runtime.GOOS == "linux" {
		return
	}
	// Like Go itself, pass over a file that cannot be read.
	if extra, err := os.ReadFile(bundle); err == nil {
		system, _ := x509.SystemCertPool()
		t.TLSClientConfig.RootCAs = cmp.Or(system, x509.NewCertPool())
		t.TLSClientConfig.RootCAs.AppendCertsFromPEM(extra)
	}
}
