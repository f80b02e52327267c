package testlab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// A Certificate is self-signed, for 127.0.0.1, and serves as its own authority.
type Certificate struct {
	CertFile, KeyFile string
	CertPEM, KeyPEM   []byte
	pair              tls.Certificate
}

// NewCertificate makes a certificate that is also valid for dnsNames.
func NewCertificate(t testing.TB, dnsNames ...string) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "testlab"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: dnsNames,
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	dir := t.TempDir()
	c := &Certificate{
		CertFile: filepath.Join(dir, "cert.pem"), CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyFile: filepath.Join(dir, "key.pem"), KeyPEM: pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
		pair: tls.Certificate{Certificate: [][]byte{certDER}, PrivateKey: key},
	}
	if err := errors.Join(certErr, keyErr, os.WriteFile(c.CertFile, c.CertPEM, 0o600), os.WriteFile(c.KeyFile, c.KeyPEM, 0o600)); err != nil {
		t.Fatal(err)
	}
	return c
}

// Transport returns a transport that trusts only this certificate.
func (c *Certificate) Transport() *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CertPEM)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
}

// Serve serves handler over TLS until the test ends, and returns its host and port.
func (c *Certificate) Serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{c.pair}, ClientAuth: tls.RequestClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // tests kill their clients
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// TrustVariable returns the environment entry that makes Terraform trust the certificate.
func (c *Certificate) TrustVariable(t testing.TB) string {
	t.Helper()
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		t.Skip("Terraform ignores SSL_CERT_FILE on " + runtime.GOOS)
	}
	return "SSL_CERT_FILE=" + c.CertFile
}
