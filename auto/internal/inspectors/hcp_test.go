package inspectors

import (
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/hcplock"
)

func TestHCPFindsTheTokenWhereTerraformDoes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the files are elsewhere")
	}
	cloud := testlab.HCP(t)
	home := func(name, content string) string {
		dir := t.TempDir()
		write(t, filepath.Join(dir, name), content)
		return dir
	}
	block := func(host, token string) string { return fmt.Sprintf("credentials %q {\n token = %q\n}\n", host, token) }
	login := fmt.Sprintf(`{"credentials":{%q:{"token":%q}}}`, cloud.Host, testlab.HCPToken)
	stale := home(".terraformrc", block(cloud.Host, "stale"))
	t.Setenv("TF_CLI_CONFIG_FILE", "")
	t.Setenv("XDG_CONFIG_HOME", "")

	for name, test := range map[string]struct {
		token string
		env   env
	}{
		"the backend":        {testlab.HCPToken, env{"HOME": stale}},
		"a variable":         {"", env{"HOME": stale, "TF_TOKEN_" + cloud.Host: testlab.HCPToken}},
		"terraform login":    {"", env{"HOME": home(".terraform.d/credentials.tfrc.json", login)}},
		"tofu login":         {"", env{"HOME": home(".config/opentofu/credentials.tfrc.json", login)}},
		"among other hosts'": {"", env{"HOME": home(".terraformrc", block("other.invalid", "theirs")+block(cloud.Host, testlab.HCPToken))}},
		"a chosen file":      {"", env{"HOME": stale, "TF_CLI_CONFIG_FILE": tempFile(t, block(cloud.Host, testlab.HCPToken))}},
	} {
		t.Run(name, func(t *testing.T) {
			b := backend(t, statelock.Cloud, settings{
				"hostname": cloud.Host, "organization": "lab", "token": test.token, "workspaces": settings{"name": "app"},
			}, test.env)
			client := must(hcpClient(b, &http.Client{Transport: cloud.Certificate.Transport()}))(t)
			wantFree(t, must(hcplock.Opener(client)(t.Context(), b))(t))
		})
	}
}
