package statelock

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/kubeconfig"
	"github.com/tfsafe/tfsafe/internal/redact"
)

// identify builds the identity from an allow-list of settings. Stored records
// are keyed by it, so a location's form must never change.
func identify(b *Backend) (State, error) {
	location, err := locate(b)
	return State{Backend: b.kind, Location: location, Workspace: b.workspace}.withoutTokens(), err
}

func locate(b *Backend) (string, error) {
	switch b.kind {
	case Local:
		return localPath(b), nil
	case HTTP:
		return publicURL(b.Setting("address", "TF_HTTP_ADDRESS"))
	case S3:
		server, err := address.S3Server(b)
		return s3Location(b, server), err
	case GCS:
		server, err := gcsServer(b)
		return at(b.Setting("bucket")+"/"+address.GCSObject(b)+".tfstate", server), err
	case Azure:
		cloud, err := azureCloud(b)
		return at(b.Setting("storage_account_name")+"/"+b.Setting("container_name")+"/"+address.AzureBlob(b), cloud), err
	case Postgres:
		database, err := address.PostgresDatabase(b)
		schema, table := address.PostgresTable(b)
		return at(schema+"."+table+"/"+b.workspace, database), err
	case Kubernetes:
		cluster, err := kubernetesCluster(b)
		namespace, secret := address.KubernetesSecret(b)
		return at(namespace+"/"+secret, cluster), err
	case Consul:
		server, err := consulServer(b)
		return at(address.ConsulPath(b), server), err
	case Remote, Cloud:
		w, err := address.HCP(b, b.kind == Cloud)
		return at(strings.ToLower(w.Organization+"/"+w.Name), w.Host), err
	}
	return otherLocation(b)
}

func s3Location(b *Backend, server string) string {
	return at(b.Setting("bucket")+"/"+address.S3Key(b), cmp.Or(server, awsPartition(b)))
}

// FormerState returns the identity that earlier releases gave this state, if it differs
// from [Backend.State]. Those releases did not read an s3 endpoint from the AWS profile,
// and so took that server for Amazon's. Holds and open runs recorded under that identity
// are still in force.
func (b *Backend) FormerState() (former State, differs bool) {
	former = b.state
	if b.kind == S3 && address.S3Endpoint(b) == "" {
		former.Location = s3Location(b, "")
	}
	return former, former != b.state
}

// at names a path on a server, which is empty for a vendor's main service.
// Escaping keeps any path from passing for another server's.
func at(path, server string) string {
	path = (&url.URL{Path: path}).EscapedPath()
	if server == "" {
		return path
	}
	return path + " at " + server
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// awsPartition names the parts of AWS that have bucket names of their own.
func awsPartition(b *Backend) string {
	region := b.Setting("region", "AWS_REGION", "AWS_DEFAULT_REGION")
	for _, partition := range []string{"cn", "us-gov", "us-iso", "us-isob", "us-isof", "eu-isoe", "eusc"} {
		if strings.HasPrefix(region, partition+"-") {
			return "aws-" + partition
		}
	}
	return ""
}

func gcsServer(b *Backend) (string, error) {
	server, err := address.Server(address.GCSEndpoint(b))
	if host, _, _ := strings.Cut(server, "/"); strings.HasSuffix(host, ".googleapis.com") {
		return "", nil // a private or regional way to the same buckets
	}
	return strings.TrimSuffix(server, "/storage/v1"), err
}

func azureCloud(b *Backend) (string, error) {
	host, err := address.Server(b.Setting("metadata_host", "ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"))
	switch name := cmp.Or(host, strings.ToLower(b.Setting("environment", "ARM_ENVIRONMENT"))); name {
	case "public", "global", "canary", "management.azure.com":
		return "", err
	case "usgovernmentl4", "usgovernmentl5", "dod", "management.usgovcloudapi.net":
		return "usgovernment", err
	case "management.chinacloudapi.cn":
		return "china", err
	default:
		return name, err
	}
}

func kubernetesCluster(b *Backend) (string, error) {
	config, err := kubeconfig.ForBackend(b)
	if err != nil {
		return "", err
	}
	if !config.InPod {
		return address.Server(config.Server)
	}
	ca, err := config.CA()
	return "cluster-" + digest(ca), err
}

func consulServer(b *Backend) (string, error) {
	server, err := address.Server(cmp.Or(b.Setting("address", "CONSUL_HTTP_ADDR"), "127.0.0.1:8500"))
	scope := url.Values{}
	for name, value := range map[string]string{
		"dc": b.Setting("datacenter"), "ns": b.Getenv("CONSUL_NAMESPACE"), "partition": b.Getenv("CONSUL_PARTITION"),
	} {
		if value != "" && (name == "dc" || value != "default") {
			scope.Set(name, value)
		}
	}
	return strings.TrimSuffix(server+"?"+scope.Encode(), "?"), err
}

// placeSettings are all that choose the state, in backends whose settings we know.
var placeSettings = map[BackendType][]string{
	"cos": {"bucket", "prefix", "key"},
	"oss": {"bucket", "prefix", "key"},
	"oci": {"region", "namespace", "bucket", "workspace_key_prefix", "key"},
}

// otherLocation digests the settings, since any of them may be a secret. For an unknown
// backend it takes all but the credentials, because giving one state two identities is
// safer than giving two states one.
func otherLocation(b *Backend) (string, error) {
	known := placeSettings[b.kind]
	place := map[string]json.RawMessage{}
	for name, value := range b.settings() {
		if b.Has(name) && (slices.Contains(known, name) || known == nil && !redact.IsSecretName(name)) {
			place[name] = value
		}
	}
	data, err := json.Marshal(place)
	return path.Join(digest(data), b.workspace), err
}

func localPath(b *Backend) string {
	file := cmp.Or(b.Setting("path"), "terraform.tfstate")
	if b.workspace != DefaultWorkspace {
		file = filepath.Join(cmp.Or(b.Setting("workspace_dir"), "terraform.tfstate.d"), b.workspace, "terraform.tfstate")
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(resolveLinks(b.dir), file)
	}
	return resolveLinks(filepath.Clean(file))
}

// resolveLinks resolves as much of file as exists, so that the result is the
// same before and after the first apply.
func resolveLinks(file string) string {
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		return resolved
	}
	if dir := filepath.Dir(file); dir != file {
		return filepath.Join(resolveLinks(dir), filepath.Base(file))
	}
	return file
}

// publicURL drops credentials. A query may choose the state or hold a token,
// so parameters named like secrets are dropped and the rest become a digest.
func publicURL(raw string) (string, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return "", errors.New("the address is missing or not a URL; set address or TF_HTTP_ADDRESS")
	}
	query := u.Query()
	for name := range query {
		if redact.IsSecretName(name) {
			query.Del(name)
		}
	}
	host := strings.ToLower(u.Host)
	host = strings.TrimSuffix(host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	public := u.Scheme + "://" + host + u.EscapedPath()
	if len(query) > 0 {
		public += "?" + digest([]byte(query.Encode()))
	}
	return public, nil
}
