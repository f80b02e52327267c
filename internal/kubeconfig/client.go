package kubeconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// Client returns a client that trusts the cluster and authenticates to it. It
// sends requests to no other server, and keeps no connection open.
func (c *Config) Client() (*http.Client, error) {
	server, err := url.Parse(c.Server)
	if err != nil {
		return nil, errors.New("the Kubernetes server's address is not a URL")
	}
	next := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	next.TLSClientConfig, err = c.tlsConfig()
	if err != nil {
		return nil, err
	}
	if c.cluster.Proxy != "" {
		proxy, err := url.Parse(c.cluster.Proxy)
		if err != nil {
			return nil, errors.New("the Kubernetes proxy's address is not a URL")
		}
		next.Proxy = http.ProxyURL(proxy)
	}
	return &http.Client{Transport: &transport{next: next, server: server, user: c.user}}, nil
}

// CA returns the cluster's certificate authority as PEM, or nothing if the system's are trusted.
func (c *Config) CA() ([]byte, error) { return inlineOrFile(c.cluster.CA, c.cluster.CAFile) }

func (c *Config) tlsConfig() (*tls.Config, error) {
	ca, caErr := c.CA()
	cert, certErr := inlineOrFile(c.user.Cert, c.user.CertFile)
	key, keyErr := inlineOrFile(c.user.Key, c.user.KeyFile)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, fmt.Errorf("reading the Kubernetes certificates: %w", err)
	}
	config := &tls.Config{ServerName: c.cluster.ServerName, InsecureSkipVerify: c.cluster.Insecure}
	if len(ca) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("the Kubernetes certificate authority holds no PEM certificate")
		}
	}
	if len(cert) > 0 {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func inlineOrFile(inline pem, path string) ([]byte, error) {
	if inline != "" || path == "" {
		return []byte(inline), nil
	}
	return os.ReadFile(path)
}

type transport struct {
	next   http.RoundTripper
	server *url.URL
	user   user
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if err := t.authenticate(req); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return t.next.RoundTrip(req)
}

func (t *transport) authenticate(req *http.Request) error {
	if req.URL.Scheme != t.server.Scheme || req.URL.Host != t.server.Host {
		return fmt.Errorf("refusing to send the credentials for %s to another server", t.server.Host)
	}
	token := t.user.Token
	switch {
	case token != "":
	case t.user.TokenFile != "":
		// Each time, because the kubelet rotates it.
		data, err := os.ReadFile(t.user.TokenFile)
		if err != nil {
			return fmt.Errorf("reading the Kubernetes token: %w", err)
		}
		token = strings.TrimSpace(string(data))
	case t.user.Username != "":
		req.SetBasicAuth(t.user.Username, t.user.Password)
	case t.user.Exec != nil:
		var err error
		token, err = t.user.Exec.token(req.Context())
		if err != nil {
			return err
		}
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return nil
}
