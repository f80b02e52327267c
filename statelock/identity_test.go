package statelock_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/statelock"
)

const secret = "hunter2"

func (s setup) with(pairs ...any) setup {
	s.settings = maps.Clone(s.settings)
	for i := 0; i < len(pairs); i += 2 {
		s.settings[pairs[i].(string)] = pairs[i+1]
	}
	return s
}

func (s setup) in(workspace string) setup {
	s.workspace = workspace
	return s
}

func (s setup) under(e env) setup {
	s.env = e
	return s
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Stored records are keyed by these locations, so none may ever change.
func TestIdentity(t *testing.T) {
	kubeconfig := writeFile(t, filepath.Join(t.TempDir(), "config"), `
current-context: one
contexts: [{name: one, context: {cluster: one, namespace: ignored}}, {name: two, context: {cluster: two}}]
clusters: [{name: one, cluster: {server: "https://one.test:443/"}}, {name: two, cluster: {server: "https://hub.test/clusters/two"}}]`)
	var (
		web    = setup{kind: statelock.HTTP, settings: settings{"address": "https://host.test/app", "password": secret}}
		s3     = setup{kind: statelock.S3, settings: settings{"bucket": "b", "key": "app", "secret_key": secret, "workspace_key_prefix": nil}}
		gcs    = setup{kind: statelock.GCS, settings: settings{"bucket": "b", "prefix": "team", "access_token": secret}}
		azure  = setup{kind: statelock.Azure, settings: settings{"storage_account_name": "a", "container_name": "c", "key": "k", "access_key": secret}}
		pg     = setup{kind: statelock.Postgres, settings: settings{"conn_str": "postgres://tf:" + secret + "@db.test/infra"}}
		kube   = setup{kind: statelock.Kubernetes, settings: settings{"secret_suffix": "app", "config_path": kubeconfig, "token": secret}}
		consul = setup{kind: statelock.Consul, settings: settings{"path": "tf/app", "access_token": secret}}
		cloud  = setup{kind: statelock.Cloud, settings: settings{"organization": "acme", "workspaces": settings{"name": "app-blue"}, "token": secret}}
		remote = setup{kind: statelock.Remote, settings: settings{"organization": "acme", "workspaces": settings{"prefix": "app-"}}}
		oss    = setup{kind: "oss", settings: settings{"bucket": "b", "key": "app", "secret_key": secret}}
		novel  = setup{kind: "novel", settings: settings{"vault": "one", "password": secret}}
	)
	owners := map[string]string{}
	for location, setups := range map[string][]setup{
		"https://host.test/app": {
			web, web.with("address", "https://ci:"+secret+"@HOST.test:443/app?private_token="+secret),
			web.with("address", nil).under(env{"TF_HTTP_ADDRESS": "https://host.test/app"}),
		},
		"https://host.test/app?8e85be58c1c372ac": {
			web.with("address", "https://host.test/app?a=1&b=2"), web.with("address", "https://host.test/app?b=2&a=1&sig="+secret),
		},
		"https://host.test/app?102d11003ce26314": {web.with("address", "https://host.test/app?a=2&b=2")},

		"b/app": {
			s3, s3.with("region", "eu-west-1", "profile", "other", "dynamodb_table", "locks"),
			s3.with("endpoint", "s3-fips.us-east-1.amazonaws.com"), s3.with("endpoint", "https://bucket.vpce-1.s3.eu-west-1.vpce.amazonaws.com"),
		},
		"b/env:/blue/app":              {s3.in("blue"), s3.with("key", "env:/blue/app")},
		"b/blue/app":                   {s3.in("blue").with("workspace_key_prefix", "")},
		"b/spaces/blue/app":            {s3.in("blue").with("workspace_key_prefix", "spaces")},
		"b/app at aws-cn":              {s3.with("region", "cn-north-1")},
		"b/app at aws-us-gov":          {s3.under(env{"AWS_REGION": "us-gov-west-1"})},
		"b/app%20at%20minio.test:9000": {s3.with("key", "app at minio.test:9000")},
		"b/app at minio.test:9000": {
			s3.with("endpoints", settings{"s3": "http://u:" + secret + "@MinIO.test:9000/"}), s3.with("endpoint", "minio.test:9000"),
			s3.under(env{"AWS_ENDPOINT_URL": "http://minio.test:9000"}),
			s3.under(env{"AWS_ENDPOINT_URL_S3": "http://minio.test:9000", "AWS_ENDPOINT_URL": "http://other.test"}),
		},
		"b/app at s3-proxy.eu-west-1.elb.amazonaws.com": {s3.with("endpoint", "https://s3-proxy.eu-west-1.elb.amazonaws.com")},

		"b/team/default.tfstate": {
			gcs, gcs.with("prefix", "/team/"), gcs.with("storage_custom_endpoint", "https://storage-vpc.p.googleapis.com/storage/v1/"),
		},
		"b/team/blue.tfstate":                {gcs.in("blue")},
		"b/team/default.tfstate at gcs.test": {gcs.under(env{"GOOGLE_STORAGE_CUSTOM_ENDPOINT": "http://gcs.test/storage/v1/"})},

		"a/c/k":               {azure, azure.with("environment", "public", "resource_group_name", "g"), azure.with("metadata_host", "management.azure.com")},
		"z/c/k":               {azure.with("storage_account_name", "z")},
		"a/c/kenv:blue":       {azure.in("blue")},
		"a/c/k at china":      {azure.under(env{"ARM_ENVIRONMENT": "china"}), azure.with("metadata_host", "management.chinacloudapi.cn")},
		"a/c/k at stack.test": {azure.with("metadata_host", "stack.test", "environment", "public")},

		"terraform_remote_state.states/default at db.test:5432/infra": {
			pg, pg.with("conn_str", "postgresql://other@DB.test:5432/infra?sslmode=disable&password=a@"+secret),
			pg.with("conn_str", `host = db.test password='it\'s dbname=`+secret+`' dbname='infra'`),
			pg.with("conn_str", "postgres:///infra?host=db.test"), pg.with("conn_str", "user=infra host=db.test"),
			pg.with("conn_str", nil).under(env{"PGHOST": "db.test", "PGDATABASE": "infra"}),
		},
		"terraform_remote_state.states/blue at db.test:5432/infra":    {pg.in("blue")},
		"terraform_remote_state.states/default at db.test:6432/infra": {pg.under(env{"PGPORT": "6432"})},
		"app.other/default at db.test:5432/infra":                     {pg.with("table_name", "other").under(env{"PG_SCHEMA_NAME": "app"})},

		"default/tfstate-default-app at one.test":              {kube, kube.with("config_path", nil, "config_paths", []string{"missing", kubeconfig})},
		"infra/tfstate-blue-app at one.test":                   {kube.in("blue").under(env{"KUBE_NAMESPACE": "infra"})},
		"default/tfstate-default-app at hub.test/clusters/two": {kube.with("config_context", "two"), kube.with("host", "hub.test/clusters/two")},

		"tf/app at 127.0.0.1:8500":          {consul, consul.under(env{"CONSUL_HTTP_ADDR": "http://127.0.0.1:8500", "CONSUL_NAMESPACE": "default"})},
		"tf/app-env:blue at 127.0.0.1:8500": {consul.in("blue")},
		"tf/app at consul.test?dc=east":     {consul.with("address", "consul.test", "datacenter", "east")},
		"tf/app at /run/consul.sock":        {consul.with("address", "unix:///run/consul.sock")},

		"acme/app-blue at app.terraform.io": {
			cloud, remote.in("blue"), remote.in("app-blue"), remote.with("workspaces", []settings{{"name": "app-blue"}}),
			cloud.with("organization", nil, "workspaces", nil).under(env{"TF_CLOUD_ORGANIZATION": "Acme", "TF_WORKSPACE": "app-blue"}),
			remote.in("blue").under(env{"TF_CLOUD_HOSTNAME": "only-for-cloud.test"}),
		},
		"acme/app-blue at tfe.test": {cloud.under(env{"TF_CLOUD_HOSTNAME": "tfe.test"})},

		"4c74cfef9312dc02/default": {oss, oss.with("profile", "other")},
		"4c74cfef9312dc02/blue":    {oss.in("blue")},
		"28625fc07851c88a/default": {novel, novel.with("password", "rotated", "unset", nil)},
		"c313ef8034427a93/default": {novel.with("vault", "two")},
	} {
		key := setups[0].read(t).State().Key()
		if other, taken := owners[key]; taken {
			t.Errorf("%s and %s share a key", location, other)
		}
		owners[key] = location
		for _, s := range setups {
			b := s.read(t)
			if b.State().Location != location || b.State().Key() != key {
				t.Errorf("%+v is at %q with key %s, want %q with %s", s, b.State().Location, b.State().Key(), location, key)
			}
			asJSON, _ := json.Marshal([]any{b, b.State()})
			if shown := fmt.Sprintf("%v %+v %#v %s", b, *b, *b, asJSON); strings.Contains(shown, secret) {
				t.Errorf("a secret shows in %s", shown)
			}
		}
	}
}

func TestKeyNeverChanges(t *testing.T) {
	if key := (statelock.State{Backend: statelock.S3, Location: "b/app"}).Key(); key != "3f3d831e97304aaa00e81915c85dfbb6" {
		t.Errorf("the key is %s", key)
	}
}

func TestIdentityIsNeverGuessed(t *testing.T) {
	for advice, s := range map[string]setup{
		"TF_HTTP_ADDRESS":     {kind: statelock.HTTP},
		"not a URL":           {kind: statelock.S3, settings: settings{"endpoint": "https://u:12/" + secret + "@minio.test"}},
		"connection string":   {kind: statelock.Postgres, settings: settings{"conn_str": "postgres://tf:12/" + secret + "@db.test/infra"}},
		"is not a PostgreSQL": {kind: statelock.Postgres, settings: settings{"conn_str": secret}},
		"set conn_str":        {kind: statelock.Postgres},
		"KUBE_CONFIG_PATH":    {kind: statelock.Kubernetes, settings: settings{"config_path": "missing"}},
		"TF_WORKSPACE":        {kind: statelock.Remote, settings: settings{"organization": "acme", "workspaces": settings{"prefix": "app-"}}},
	} {
		if _, err := s.tryRead(t); err == nil || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), secret) {
			t.Errorf("%+v: got %v, want an error with %q and no secret", s, err, advice)
		}
	}
}

func TestLocalIdentityFollowsLinksBeforeTheStateExists(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(root, "real", "main.tf"), "")
	if err := os.Symlink("real", filepath.Join(root, "link")); err != nil {
		t.Fatal(err)
	}
	for workspace, file := range map[string]string{"default": "terraform.tfstate", "blue": "terraform.tfstate.d/blue/terraform.tfstate"} {
		b, err := statelock.ReadBackend(filepath.Join(root, "link"), &statelock.BackendOptions{Workspace: workspace})
		if want := filepath.Join(root, "real", file); err != nil || b.State().Location != want {
			t.Errorf("got %v, %v; want %s", b, err, want)
		}
	}
}

func TestATokenInAnHTTPPathIsMaskedAndTheKeyStays(t *testing.T) {
	const address = "https://host.test/9f86d081884c7d659a2feaa0/app"
	b, err := statelock.NewBackend(statelock.HTTP, map[string]string{"address": address}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	sum := sha256.Sum256([]byte("http\x00" + address))
	key := hex.EncodeToString(sum[:16])
	if state := b.State(); state.Key() != key || state.Location != "https://host.test/(redacted)/app#key="+key {
		t.Errorf("%s has the key %s, want %s", state, state.Key(), key)
	}
	for _, location := range []string{address, b.State().Location} {
		var stored statelock.State
		err := json.Unmarshal([]byte(`{"backend":"http","workspace":"default","location":"`+location+`"}`), &stored)
		if err != nil || stored != b.State() {
			t.Errorf("%s was read as %s, %v", location, stored, err)
		}
	}
}
