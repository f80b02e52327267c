package testlab

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// HCPToken is the only token that [HCP] accepts. It belongs to the user "deployer".
const HCPToken = "dummy-hcp-token"

// A Cloud is a fake of HCP Terraform's documented API: enough for Terraform to
// run locally and lock a workspace. Every workspace of the organization "lab"
// exists. State is accepted and thrown away.
type Cloud struct {
	// Host is the value for hostname.
	Host        string
	Certificate *Certificate

	mu      sync.Mutex
	holders map[string]string // by workspace name: the ID of a run, user or team
}

// HCP starts the fake.
func HCP(t testing.TB) *Cloud {
	t.Helper()
	c := &Cloud{Certificate: NewCertificate(t), holders: map[string]string{}}
	api := http.NewServeMux()
	for pattern, document := range map[string]string{
		"GET /organizations/lab/entitlement-set": `{"type":"entitlement-sets","id":"org-lab","attributes":{"operations":true}}`,
		"GET /users/{id}":                        `{"type":"users","id":"user-1","attributes":{"username":"deployer"}}`,
		"GET /runs/{id}":                         `{"type":"runs","id":"run-1","attributes":{"status":"applying","created-at":"2026-03-04T05:06:07.000Z"}}`,
		"GET /state-versions/{id}":               `{"type":"state-versions","id":"sv-1","attributes":{"status":"finalized"}}`,
		"POST /workspaces/{id}/state-versions": `{"type":"state-versions","id":"sv-1","attributes":` +
			`{"hosted-state-upload-url":"https://HOST/upload","hosted-json-state-upload-url":"https://HOST/upload"}}`,
	} {
		api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"data":%s}`, strings.ReplaceAll(document, "HOST", r.Host))
		})
	}
	api.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	api.HandleFunc("GET /organizations/lab/workspaces", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"data":[%s,%s],"meta":{"pagination":{"current-page":1,"total-pages":1}}}`, c.workspace("app-blue"), c.workspace("app-green"))
	})
	api.HandleFunc("GET /organizations/lab/workspaces/{id}", c.show)
	api.HandleFunc("GET /workspaces/{id}", c.show)
	api.HandleFunc("POST /workspaces/{id}/actions/{action}", c.act)

	site := http.NewServeMux()
	site.HandleFunc("PUT /upload", func(http.ResponseWriter, *http.Request) {})
	site.HandleFunc("GET /.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"tfe.v2":"/api/v2/","tfe.v2.1":"/api/v2/","state.v2":"/api/v2/"}`)
	})
	site.HandleFunc("/api/v2/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+HCPToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.api+json")
		w.Header().Set("TFP-API-Version", "2.6")
		http.StripPrefix("/api/v2", api).ServeHTTP(w, r)
	})
	c.Host = c.Certificate.Serve(t, site)
	return c
}

// SetHolder locks a workspace for an ID such as run-1 or team-1, or unlocks it for "".
func (c *Cloud) SetHolder(workspace, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holders[workspace] = id
}

func workspaceName(r *http.Request) string { return strings.TrimPrefix(r.PathValue("id"), "ws-") }

func (c *Cloud) show(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"data":%s}`, c.workspace(workspaceName(r)))
}

func (c *Cloud) act(w http.ResponseWriter, r *http.Request) {
	name, next := workspaceName(r), ""
	if r.PathValue("action") == "lock" {
		next = "user-1"
	}
	c.mu.Lock()
	conflict := (c.holders[name] == "") == (next == "")
	if !conflict {
		c.holders[name] = next
	}
	c.mu.Unlock()
	if conflict {
		http.Error(w, `{"errors":[{"status":"409","title":"conflict"}]}`, http.StatusConflict)
		return
	}
	c.show(w, r)
}

func (c *Cloud) workspace(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	holder, lockedBy := c.holders[name], ""
	if kind, _, ok := strings.Cut(holder, "-"); ok {
		lockedBy = fmt.Sprintf(`"locked-by":{"data":{"id":%q,"type":"%ss"}},`, holder, kind)
	}
	return fmt.Sprintf(`{"type":"workspaces","id":"ws-%[1]s",
		"attributes":{"name":%[1]q,"locked":%[2]t,"execution-mode":"local","operations":false,"terraform-version":"latest"},
		"relationships":{%[3]s"organization":{"data":{"id":"lab","type":"organizations"}}}}`, name, holder != "", lockedBy)
}
