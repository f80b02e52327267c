package testlab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
)

// The one storage account of [Azure].
const (
	AzureAccount = "lab"
	AzureKey     = "ZHVtbXkta2V5"
	azureHost    = AzureAccount + ".blob.azure.test"
)

// A Storage is Azurite, dressed as a cloud of its own: Terraform has no setting
// for a blob endpoint, so it learns a made-up domain from a metadata server and
// reaches that domain through a proxy.
type Storage struct {
	// URL is the account's, which only Transport can reach.
	URL       string
	Transport *http.Transport
	// Env is what Terraform needs to reach the account.
	Env          []string
	metadataHost string
}

// Azure starts Azurite, with no containers.
func Azure(t testing.TB) *Storage {
	t.Helper()
	program := Tool(t, "azurite-blob")
	cert := NewCertificate(t, azureHost)
	azurite := "127.0.0.1:" + Serve(t,
		func(port string) *exec.Cmd {
			cmd := exec.Command(program, "--silent", "--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck",
				"--blobHost", "127.0.0.1", "--blobPort", port, "--cert", cert.CertFile, "--key", cert.KeyFile)
			cmd.Dir = t.TempDir()
			cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+AzureAccount+":"+AzureKey)
			return cmd
		},
		func(port string) bool {
			resp, err := (&http.Client{Transport: cert.Transport()}).Get("https://127.0.0.1:" + port)
			return err == nil && resp.Body.Close() == nil
		})
	proxy := httptest.NewServer(tunnel(azureHost+":443", azurite))
	t.Cleanup(proxy.Close)

	s := &Storage{
		URL:          "https://" + azureHost + "/",
		Transport:    cert.Transport(),
		Env:          []string{cert.TrustVariable(t), "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1"},
		metadataHost: cert.Serve(t, http.HandlerFunc(azureMetadata)),
	}
	s.Transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, azurite)
	}
	return s
}

// MetadataHost returns the value for ARM_METADATA_HOSTNAME.
func (s *Storage) MetadataHost() string { return s.metadataHost }

// Block returns a terraform block for an azurerm backend in this account.
func (s *Storage) Block(container, key string) string {
	environment := ""
	if name := BinaryName(); name == "terraform-1.5" || name == "terraform-1.9" {
		environment = `environment = "lab"` // they ask metadata_host only about names that they do not know
	}
	return fmt.Sprintf(`terraform {
  backend "azurerm" {
    storage_account_name = %q
    access_key           = %q
    container_name       = %q
    key                  = %q
    metadata_host        = %q
    %s
  }
}
`, AzureAccount, AzureKey, container, key, s.metadataHost, environment)
}

func azureMetadata(w http.ResponseWriter, r *http.Request) {
	cloud := fmt.Sprintf(`{"name":"lab","resourceManager":%[1]q,"microsoftGraphResourceId":%[1]q,"suffixes":{"storage":"azure.test"},
		"authentication":{"loginEndpoint":%[1]q,"audiences":[%[1]q],"tenant":"common","identityProvider":"AAD"}}`, "https://"+r.Host)
	if r.URL.Query().Get("api-version") < "2022" {
		cloud = "[" + cloud + "]"
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, cloud)
}

// tunnel is a CONNECT proxy that sends one name to one address and refuses the rest.
func tunnel(name, address string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != name {
			http.Error(w, "only "+name+" is served", http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(client, server)
			_ = client.Close()
		}()
		_, _ = io.Copy(server, client)
	}
}
