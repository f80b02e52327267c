package tfcli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/redact"
)

const privateKey = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END PRIVATE KEY-----\n"

func inJSON(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func wantRedacted(t *testing.T, r *redact.Redactor, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if want == "" {
			want = text
		}
		if got := r.Redact(text); got != strings.ReplaceAll(want, "█", "(redacted)") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func cliWithFiles(t *testing.T, env, files map[string]string) *CLI {
	c := &CLI{dir: t.TempDir(), once: &readOnce{}, env: env}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// The spellings are those of Terraform 1.15.5.
func TestCredentialsInTheEnvironment(t *testing.T) {
	c := cliWithFiles(t, map[string]string{
		"GOOGLE_CREDENTIALS":             `{"type":"service_account","project_id":"my-project","private_key":` + inJSON(privateKey) + `}`,
		"GOOGLE_APPLICATION_CREDENTIALS": "user.json",
		"AZURE_LOGIN":                    `{"clientId":"my-client","clientSecret":"leak-azure"}`,
		"TF_ENCRYPTION":                  `key_provider "pbkdf2" "k" { passphrase = "leak-of-state" }`,
		"TF_CLI_ARGS_init":               "-backend-config=secret_key=leak-init",
		"CI_COMMIT_MESSAGE":              "Serve http://localhost:8080\n\nmy-project\nSigned-off-by: a@b.test",
		"BROKERS":                        "amqp://a:leak@one@mq1/my-project@v1 redis://:leak-two@cache",
		"REGISTRY":                       "https://registry.test:8443/images/app@sha256",
	}, map[string]string{"user.json": `{"refresh_token":"leak-refresh"}`})
	wantRedacted(t, c.Redactor(Variables{}), map[string]string{
		"MIIEvQIBADANBgkqhkiG9w0BAQEFAASC leak-azure leak-of-state leak-init leak-refresh leak@one leak-two": "█ █ █ █ █ █ █",
		"my-project service_account my-client user.json " + c.env["REGISTRY"]:                                "",
	})
}

func TestSensitiveVariablesFromEverySource(t *testing.T) {
	c := cliWithFiles(t, map[string]string{
		"TF_VAR_db": `{ password = "leak-env" }`, "TF_CLI_ARGS_plan": `-var 'key=leak flag' -var-file=flag.tfvars`,
	}, map[string]string{
		"main.tf":            "variable \"key\" { sensitive = true }\nvariable \"open\" {}\nvariable \"db\" {\n sensitive = true\n type = any\n}",
		"terraform.tfvars":   "key = \"leak-default\"\nopen = \"in-the-open\"",
		"a.auto.tfvars.json": `{"db": {"users": [{"pin": 90210555, "enabled": true, "none": null}]}}`,
		"given.tfvars":       "key = <<EOT\nleak-line-1\nleak-line-2\nEOT\n",
		"flag.tfvars":        `key = "leak-file"`,
		"broken.tfvars":      "\ndb = { a = \"leak-broken }\n",
		"unused.tfvars":      `key = "never-read"`,
	})
	r := c.Redactor(Variables{Files: []string{"given.tfvars", "broken.tfvars", "missing.tfvars.json"}, Values: map[string]string{"db": `["leak-given"]`}})
	wantRedacted(t, r, map[string]string{
		"leak-env,leak flag,leak-default,90210555,leak-line-2,leak-file,leak-given": "█,█,█,█,█,█,█",
		`   2: db = { a = "leak-broken }`:                                           "   2: db = █",
		"in-the-open never-read password enabled true":                              "",
	})
}

// The messages are those of Terraform 1.15.5.
func TestConnectionStringsHoweverMalformed(t *testing.T) {
	for connection, cases := range map[string]map[string]string{
		"postgres://tf:ab^cdefg@db/x": {
			`parse "postgres://tf:ab^cdefg@db/x": net/url`: `parse "postgres://tf:█@db/x": net/url`,
		},
		"postgres://tf:a%zz@db/x": {
			`parse "postgres://tf:a%zz@db/x": invalid URL escape "%zz"`: `parse "postgres://tf:█@db/x": invalid URL escape "█"`,
		},
		"postgres://tf:abcd/e@f@db/x": {
			`parse "postgres://tf:abcd/e@f@db/x": invalid port ":abcd" after`: `parse "postgres://tf:█@db/x": invalid port ":█" after`,
		},
		"postgres://tf:abcd#efgh@db/x": {
			`parse "postgres://tf:abcd": invalid port ":abcd" after`: `parse "postgres://tf:█": invalid port ":█" after`,
		},
		"postgres:/tf:abcdefgh@db/x": {
			`missing "=" after "postgres:/tf:abcdefgh@db/x" in`: `missing "=" after "postgres:/tf:█@db/x" in`,
		},
		"postgres://tf:12/ab@cd/ef@db/x": {
			`"postgres://tf:12/ab@cd/ef@db/x"`: `"postgres://tf:█@db/x"`,
		},
		"postgres://tf:a b c@db/x": {
			`"postgres://tf:a b c@db/x"`: `"postgres://tf:█@db/x"`,
		},
		"postgres://db:5432/production?user=me@corp": {
			"db:5432/production": "",
		},
		"postgres://tf:abcdefgh@db/production?user=me@corp": {
			"abcdefgh production": "█ production",
		},
		"host=db password=ab cd user=tf": {
			`missing "=" after "cd" in`: `missing "=" after "█" in`, "cd user=tf": "",
		},
		"host=db password='ab'cd' user=tf": {
			`missing "=" after "cd'" in`: `missing "=" after "█" in`,
		},
		`password = 'a b\'c d' user=tf`: {
			`a b'c d`: "█", `a b\'c d`: "█",
		},
	} {
		c := cliWithFiles(t, nil, map[string]string{"b.hcl": "conn_str = " + strconv.Quote(connection)})
		wantRedacted(t, redact.New(c.backendSecrets(map[string]string{"conn_str": connection}, nil)), cases)
		wantRedacted(t, redact.New(c.backendSecrets(nil, []string{"b.hcl"})), cases)
	}
}

func TestABackendFileWithATypo(t *testing.T) {
	c := cliWithFiles(t, nil, map[string]string{"b.hcl": "bucket = \"my-bucket\"\r\n  pasword = \"abc\"\r\ntoken \"leak-1\"\r\nsecret_key = \"leak-2\r\n"})
	wantRedacted(t, redact.New(c.backendSecrets(nil, []string{"b.hcl"})), map[string]string{
		`   2:   pasword = "abc"`:     "   2:   pasword = █",
		`│    3: token "leak-1"`:      "│    3: █",
		`   4: secret_key = "leak-2`:  "   4: secret_key = █",
		`no bucket named "my-bucket"`: "",
	})
}

func TestRedactorFindsTheSecretsInTheEnvironment(t *testing.T) {
	c := &CLI{dir: t.TempDir(), once: &readOnce{}, env: map[string]string{
		"AWS_SECRET_ACCESS_KEY": "secret-1", "TF_TOKEN_example_org": "secret-1-longer", "AWS_REGION": "us-east-1",
		"PG_CONN_STR": "postgres://tf:secret%2F2@db/state", "HOOK": "https://hooks.test/?sig=secret-3&x=1",
	}}
	got := c.Redactor(Variables{}).Redact("secret-1 secret-1-longer secret/2 secret%2F2 secret-3 us-east-1")
	if want := strings.Repeat("(redacted) ", 5) + "us-east-1"; got != want {
		t.Errorf("got %q", got)
	}
}
