package conformance

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/bearer"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/hcplock"
)

func hcpOpener(cloud *testlab.Cloud, token string) statelock.OpenFunc {
	return hcplock.Opener(bearer.Client(&http.Client{Transport: cloud.Certificate.Transport()}, &url.URL{Scheme: "https", Host: cloud.Host}, token))
}

func TestHCP(t *testing.T) {
	t.Parallel()
	for name, form := range map[string]struct {
		opening, mapping string
		workspaces       []string
	}{
		"cloud":  {"cloud", `name = "app-blue"`, []string{"app-blue"}},
		"remote": {`backend "remote"`, `prefix = "app-"`, []string{"blue", "green"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := testlab.HCP(t)
			conform(t, backend{
				block: fmt.Sprintf("terraform {\n%s {\nhostname = %q\norganization = \"lab\"\ntoken = %q\nworkspaces { %s }\n}\n}\n",
					form.opening, cloud.Host, testlab.HCPToken, form.mapping),
				env:  []string{cloud.Certificate.TrustVariable(t)},
				open: hcpOpener(cloud, testlab.HCPToken), workspaces: form.workspaces, existing: true, who: "deployer", errorNamesCaller: true,
			})
		})
	}
}

func TestHCPHolders(t *testing.T) {
	t.Parallel()
	cloud := testlab.HCP(t)
	open := func(organization, token string) statelock.Inspector {
		return recorded(t, hcpOpener(cloud, token), statelock.Cloud,
			testlab.Settings{"hostname": cloud.Host, "organization": organization, "workspaces": testlab.Settings{"name": "app"}})
	}
	inspector, page := open("lab", testlab.HCPToken), "https://"+cloud.Host+"/app/lab/workspaces/app/"
	for advice, want := range map[string]statelock.Lock{
		"cancel it at " + page + "runs/run-1": {
			ID: "run-1", Who: "run-1", Path: "lab/app", Info: "applying " + page + "runs/run-1", Created: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		},
		"unlock it at " + page + "settings/lock": {ID: "team-1", Who: "team-1", Path: "lab/app"}, // the fake lets nobody read a team
	} {
		cloud.SetHolder("app", want.ID)
		if lock := must(inspector.Inspect(t.Context()))(t); lock == nil || *lock != want {
			t.Errorf("Inspect = %+v, want %+v", lock, want)
		}
		err := inspector.Remove(t.Context(), want.ID)
		if wantError(t, "removing", err, statelock.ErrNotRemovable); !strings.Contains(fmt.Sprint(err), advice) {
			t.Errorf("the refusal %q does not say %q", err, advice)
		}
	}
	wantDoubt(t, open("lab", "wrong"), "401")
	wantDoubt(t, open("missing", testlab.HCPToken), "does not exist")
}
