package access

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

// issuer stands for every service that gives out credentials. An access key says how it was won.
func issuer(w http.ResponseWriter, r *http.Request) {
	const temporary = `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}`
	switch r.URL.Path {
	case "/federation/credentials":
		fmt.Fprintf(w, `{"roleCredentials":{"accessKeyId":%q,"secretAccessKey":"s","expiration":32503680000000}}`, r.Header.Get("X-Amz-Sso_bearer_token"))
	case "/container":
		fmt.Fprintf(w, temporary, "container-"+r.Header.Get("Authorization"))
	case "/":
		_, key, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		key, _, _ = strings.Cut(key, "/")
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.PostFormValue("Action"), "role-from-"+key+r.PostFormValue("WebIdentityToken"))
	}
}

const profiles = `
[profile keys]
aws_access_key_id = profile
aws_secret_access_key = s
region = eu-west-2
services = elsewhere
[services elsewhere]
s3 =
  endpoint_url = http://127.0.0.1:1/profile
[profile from-variables]
role_arn = arn:aws:iam::123456789012:role/state
credential_source = Environment
[profile web]
role_arn = arn:aws:iam::123456789012:role/state
web_identity_token_file = ~/token
[profile sso]
sso_session = work
sso_account_id = 123456789012
sso_role_name = ops
[sso-session work]
sso_region = us-east-1
sso_start_url = https://work.invalid
[profile old-sso]
sso_region = us-east-1
sso_start_url = https://work.invalid
sso_account_id = 123456789012
sso_role_name = ops
[profile login]
login_session = me
[profile process]
credential_process = echo '{"Version":1,"AccessKeyId":"printed","SecretAccessKey":"s"}'
`

// This process has keys and a region of its own, and here a profile and an endpoint too. None may count.
func TestAWSCredentialsAreTerraforms(t *testing.T) {
	server := serve(t, issuer)
	t.Setenv("AWS_PROFILE", "absent")
	t.Setenv("AWS_ENDPOINT_URL", "http://"+testlab.RefusingAddress(t))
	ssoCache := func(key string) string { return fmt.Sprintf(".aws/sso/cache/%x.json", sha1.Sum([]byte(key))) }
	dir := home(t, map[string]string{
		".aws/config": profiles, "token": "jwt", "other": "[default]\naws_access_key_id = other\naws_secret_access_key = s\n",
		ssoCache("work"):                 `{"accessToken":"sso","expiresAt":"2999-01-01T00:00:00Z"}`,
		ssoCache("https://work.invalid"): `{"accessToken":"old-sso","expiresAt":"2999-01-01T00:00:00Z"}`,
		fmt.Sprintf(".aws/login/cache/%x.json", sha256.Sum256([]byte("me"))): `{"clientId":"c","refreshToken":"r","dpopKey":"k",
			"accessToken":{"accessKeyId":"login","secretAccessKey":"s","sessionToken":"t","accountId":"1","expiresAt":"2999-01-01T00:00:00Z"}}`,
	})
	keys := env{"AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "s"}
	for _, c := range []struct {
		profile string
		env     env
		want    string
	}{
		{"", keys, "given"},
		{"", env{"AWS_ACCESS_KEY": "beats-a-profile", "AWS_SECRET_KEY": "s", "AWS_PROFILE": "keys"}, "beats-a-profile"},
		{"", env{"AWS_PROFILE": "keys"}, "profile"},
		{"", env{"AWS_SHARED_CONFIG_FILE": filepath.Join(dir, "other"), "AWS_CONFIG_FILE": "overruled"}, "other"},
		{"", env{
			"AWS_CONTAINER_CREDENTIALS_FULL_URI":     server + "/container",
			"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": filepath.Join(dir, "token"),
		}, "container-jwt"},
		{"", nil, "there are no AWS credentials"},
		{"keys", keys, "profile"},
		{"from-variables", keys, "role-from-given"},
		{"web", nil, "role-from-jwt"},
		{"sso", nil, "sso"},
		{"old-sso", nil, "old-sso"},
		{"login", nil, "login"},
		{"process", nil, "printed"},
	} {
		e := env{"HOME": dir, "AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
		maps.Copy(e, c.env)
		cfg, err := AWS(t.Context(), backend(t, statelock.S3, testlab.Settings{
			"region": "us-east-1", "profile": c.profile, "endpoints": testlab.Settings{"sts": server, "sso": server},
		}, e))
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		got, err := cfg.Credentials.Retrieve(t.Context())
		if got.AccessKeyID != c.want && (c.env != nil || c.profile != "" || err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %q, %v", c, got.AccessKeyID, err)
		}
	}
}

func TestAProfileBeatsKeysOnlyWhereItDoesInTerraform(t *testing.T) {
	e := env{"HOME": home(t, map[string]string{".aws/config": profiles}), "AWS_EC2_METADATA_DISABLED": "true"}
	maps.Copy(e, env{"AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "s"})
	release15 := testlab.Settings{"assume_role_duration_seconds": nil, "max_retries": nil}
	since16 := func(more testlab.Settings) testlab.Settings {
		maps.Copy(more, release15)
		more["assume_role"] = nil
		return more
	}
	for _, c := range []struct {
		recorded      testlab.Settings
		profile, want string
	}{
		{release15, "keys", "given"},
		{release15, "absent", "given"},
		{since16(testlab.Settings{"use_legacy_workflow": true}), "keys", "given"},
		{since16(testlab.Settings{"use_legacy_workflow": nil}), "absent", "given"},
		{since16(testlab.Settings{"use_legacy_workflow": false}), "keys", "profile"},
		{since16(testlab.Settings{"use_legacy_workflow": false}), "absent", ""},
		{since16(testlab.Settings{}), "keys", "profile"},
		{since16(testlab.Settings{}), "absent", ""},
	} {
		settings := testlab.Settings{"region": "us-east-1", "profile": c.profile}
		maps.Copy(settings, c.recorded)
		var got aws.Credentials
		cfg, err := AWS(t.Context(), backend(t, statelock.S3, settings, e))
		if err == nil {
			got, err = cfg.Credentials.Retrieve(t.Context())
		}
		if got.AccessKeyID != c.want {
			t.Errorf("%v: got %q, %v; want %q", settings, got.AccessKeyID, err, c.want)
		}
	}
}

func TestAWSRegionAndEndpointAreTerraforms(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1/process")
	dir := home(t, map[string]string{".aws/config": profiles})
	for want, e := range map[string]env{
		" ":                                    {},
		"eu-west-2 http://127.0.0.1:1/profile": {"AWS_PROFILE": "keys"},
		"us-west-2 http://127.0.0.1:1/given":   {"AWS_PROFILE": "keys", "AWS_DEFAULT_REGION": "us-west-2", "AWS_ENDPOINT_URL": "http://127.0.0.1:1/given"},
		"eu-west-2 ": {
			"AWS_PROFILE": "keys", "AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
		},
	} {
		e["HOME"], e["AWS_EC2_METADATA_DISABLED"] = dir, "true"
		cfg, err := AWS(t.Context(), Environment(e.get))
		if err != nil {
			t.Fatal(err)
		}
		if o := S3(cfg, func(*s3.Options) {}).Options(); o.Region+" "+aws.ToString(o.BaseEndpoint) != want {
			t.Errorf("%v gives %s %s, want %s", e, o.Region, aws.ToString(o.BaseEndpoint), want)
		}
	}
}

func TestAContainersTokenIsNotSentInClearToAnotherHost(t *testing.T) {
	e := env{"HOME": t.TempDir(), "AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://agent.invalid/"}
	if _, err := AWS(t.Context(), Environment(e.get)); err == nil {
		t.Error("the address was accepted")
	}
}

func TestARolesSessionLastsAsLongAsTerraforms(t *testing.T) {
	var asked testlab.Buffer
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(&asked, r.PostFormValue("DurationSeconds"), " ")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer sts.Close()
	const role = "arn:aws:iam::123456789012:role/state"
	dir := home(t, map[string]string{".aws/config": "[profile long]\ncredential_source = Environment\nduration_seconds = 14400\nrole_arn = " + role})
	for _, settings := range []testlab.Settings{
		{"assume_role": testlab.Settings{"role_arn": role, "duration": "2h"}},
		{"role_arn": role, "assume_role_duration_seconds": 3600},
		{"assume_role_with_web_identity": testlab.Settings{"role_arn": role, "web_identity_token": "jwt", "duration": "3h"}},
		{"role_arn": role},
		{"profile": "long"},
	} {
		maps.Copy(settings, testlab.Settings{"region": "us-east-1", "sts_endpoint": sts.URL})
		cfg, err := AWS(t.Context(), backend(t, statelock.S3, settings, env{"HOME": dir, "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "s"}))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = cfg.Credentials.Retrieve(t.Context()) // only the request matters
	}
	if got := asked.String(); got != "7200 3600 10800 900 14400 " {
		t.Errorf("asked for %s", got)
	}
}

func TestARenewedCredentialsFileIsReread(t *testing.T) {
	keys := func(id string) string {
		return "[default]\naws_access_key_id = " + id + "\naws_secret_access_key = s\n"
	}
	dir := home(t, map[string]string{".aws/credentials": keys("old")})
	settings := backend(t, statelock.S3, testlab.Settings{"region": "us-east-1"}, env{"HOME": dir, "AWS_EC2_METADATA_DISABLED": "true"})
	synctest.Test(t, func(t *testing.T) {
		cfg, err := AWS(t.Context(), settings)
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct{ file, want string }{{keys("old"), "old"}, {keys("new"), "new"}, {"", "new"}} {
			if err := os.WriteFile(filepath.Join(dir, ".aws/credentials"), []byte(step.file), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(2 * rereadInterval)
			if got, err := cfg.Credentials.Retrieve(t.Context()); got.AccessKeyID != step.want {
				t.Errorf("got %q and %v, want %q", got.AccessKeyID, err, step.want)
			}
		}
	})
}
