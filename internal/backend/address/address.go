// Package address works out where each backend keeps a workspace's state, by
// Terraform's own rules. Identities, inspectors and stores all use it, so they agree.
package address

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

const defaultWorkspace = "default"

// A Backend is the settings of a backend, for one workspace.
type Backend interface {
	Workspace() string
	Has(name string) bool
	Setting(name string, envVars ...string) string
	Getenv(name string) string
}

// S3Key returns the key of the state object.
func S3Key(b Backend) string {
	if b.Workspace() == defaultWorkspace {
		return b.Setting("key")
	}
	prefix := "env:"
	if b.Has("workspace_key_prefix") { // even if empty
		prefix = b.Setting("workspace_key_prefix")
	}
	return path.Join(prefix, b.Workspace(), b.Setting("key"))
}

// S3Endpoint returns the endpoint in the settings or the environment, or "".
func S3Endpoint(b Backend) string {
	return cmp.Or(b.Setting("endpoints.s3"), b.Setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"))
}

// S3Server returns the server that is used in place of AWS, or "".
func S3Server(b AWSBackend) (string, error) {
	endpoint := S3Endpoint(b)
	if endpoint == "" {
		endpoint = profileEndpoint(b)
	}
	server, err := Server(endpoint)
	if IsAmazon("s3", server) {
		return "", nil
	}
	return server, err
}

// AWSPartition returns the part of AWS that a region is in, as an ARN names it.
func AWSPartition(region string) string {
	for prefix, partition := range map[string]string{
		"cn-": "aws-cn", "us-gov-": "aws-us-gov", "us-iso-": "aws-iso", "us-isob-": "aws-iso-b",
		"us-isof-": "aws-iso-f", "eu-isoe-": "aws-iso-e", "eusc-": "aws-eusc",
	} {
		if strings.HasPrefix(region, prefix) {
			return partition
		}
	}
	return "aws"
}

// IsAmazon reports whether server is Amazon's own for a service, "s3" or "dynamodb".
func IsAmazon(service, server string) bool {
	return amazon[service]().MatchString(server) && !strings.Contains(server, ".elb.") // a load balancer may be named s3
}

// Regional, FIPS, dual-stack and VPC endpoints all reach the same buckets and tables.
var amazon = map[string]lazy.Regexp{"s3": amazonHost("s3"), "dynamodb": amazonHost("dynamodb")}

func amazonHost(service string) lazy.Regexp {
	return lazy.MustCompile(`^([^/]+\.)?` + service + `([.-][^/]+)?\.(amazonaws\.(com|com\.cn|eu)|api\.aws)$`)
}

// GCSObject returns the name of the state or lock object, without its extension.
func GCSObject(b Backend) string {
	return path.Join(strings.TrimLeft(b.Setting("prefix"), "/"), b.Workspace())
}

// GCSEndpoint returns the custom base URL of the JSON API, or "".
func GCSEndpoint(b Backend) string {
	return b.Setting("storage_custom_endpoint", "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT")
}

// AzureBlob returns the name of the state blob.
func AzureBlob(b Backend) string { return withWorkspace(b.Setting("key"), "env:", b) }

// ConsulPath returns the key of the state.
func ConsulPath(b Backend) string { return withWorkspace(b.Setting("path"), "-env:", b) }

// PostgresTable returns the table that has a row for each workspace.
func PostgresTable(b Backend) (schema, table string) {
	return cmp.Or(b.Setting("schema_name", "PG_SCHEMA_NAME"), "terraform_remote_state"),
		cmp.Or(b.Setting("table_name", "PG_TABLE_NAME"), "states")
}

// KubernetesSecret returns the Secret that holds the state.
func KubernetesSecret(b Backend) (namespace, name string) {
	return cmp.Or(b.Setting("namespace", "KUBE_NAMESPACE"), "default"), "tfstate-" + b.Workspace() + "-" + b.Setting("secret_suffix")
}

// An HCPWorkspace is a workspace of HCP Terraform or Terraform Enterprise.
type HCPWorkspace struct{ Host, Organization, Name string }

// HCP returns the workspace of a cloud block or, if cloud is false, of a remote backend.
func HCP(b Backend, cloud bool) (HCPWorkspace, error) {
	w := HCPWorkspace{Host: b.Setting("hostname"), Organization: b.Setting("organization"), Name: b.Setting("workspaces.name")}
	if cloud {
		w.Host = cmp.Or(w.Host, b.Getenv("TF_CLOUD_HOSTNAME"))
		w.Organization = cmp.Or(w.Organization, b.Getenv("TF_CLOUD_ORGANIZATION"))
	}
	if w.Name == "" && b.Workspace() != defaultWorkspace {
		prefix := b.Setting("workspaces.prefix")
		w.Name = prefix + strings.TrimPrefix(b.Workspace(), prefix)
	}
	if w.Organization == "" || w.Name == "" {
		return w, errors.New("no organization or no workspace is chosen; set TF_CLOUD_ORGANIZATION or TF_WORKSPACE as for `terraform init`")
	}
	var err error
	w.Host, err = Server(cmp.Or(w.Host, "app.terraform.io"))
	return w, err
}

// Server reduces an endpoint to what tells servers apart: its host, any unusual
// port, and its path. No endpoint gives "".
func Server(endpoint string) (string, error) {
	if endpoint == "" {
		return "", nil
	}
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	u, err := url.Parse(endpoint)
	if err != nil || strings.Contains(u.Path, "@") { // an unescaped password spills into the path
		return "", errors.New("the server's address is not a URL")
	}
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80" {
		host = strings.TrimSuffix(host, ":"+u.Port())
	}
	return host + strings.TrimRight(u.EscapedPath(), "/"), nil
}

func withWorkspace(name, separator string, b Backend) string {
	if b.Workspace() == defaultWorkspace {
		return name
	}
	return name + separator + b.Workspace()
}
