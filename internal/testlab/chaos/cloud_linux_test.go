package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// resources are the lab provider's. An object's name says which plan made it, and no other plan wants to change that.
const resources = `
variable "plan" { default = "operator" }
variable "work" { default = 0 }
variable "failing" { default = "" }
variable "failures" {
  type    = map(string)
  default = {}
}
resource "lab_object" "early" {
  for_each     = setintersection(local.keys, ["a", "o", "b", "c", "d", "e"])
  name         = "${each.key}.${var.plan}"
  delay_after  = "${var.work / 2}s"
  fail_before  = each.key == var.failing ? lookup(var.failures, "before", null) : null
  fail_after   = each.key == var.failing ? lookup(var.failures, "after", null) : null
  fail_tainted = each.key == var.failing ? lookup(var.failures, "tainted", null) : null
  lifecycle { ignore_changes = all }
}
resource "lab_object" "late" {
  for_each    = setintersection(local.keys, ["w", "x", "y", "z"])
  name        = "${each.key}.${var.plan}"
  delay_after = "${var.work / 2}s"
  depends_on  = [lab_object.early]
  lifecycle { ignore_changes = all }
}
resource "lab_object" "provisioned" {
  for_each = setintersection(local.keys, ["p"])
  name     = "${each.key}.${var.plan}"
  provisioner "local-exec" { command = "sleep ${var.work}; : provisioner" }
  lifecycle { ignore_changes = all }
}
`

// The resources. Late objects begin once all the early ones are finished.
const (
	early       = "early"
	late        = "late"
	provisioned = "provisioned"
)

func resourceOf(key string) string {
	switch {
	case key == "p":
		return provisioned
	case key >= "w":
		return late
	}
	return early
}

func addressOf(key string) string { return fmt.Sprintf("lab_object.%s[%q]", resourceOf(key), key) }

// An object is something that a plan made. Its file shows that it exists, whatever state says.
type object struct {
	key, plan, id string
	// made and gone are when that was first seen.
	made, gone time.Time
}

func (o object) String() string { return fmt.Sprintf("%s.%s=%.12s", o.key, o.plan, o.id) }

func (o object) existedAt(t time.Time) bool {
	return !o.made.After(t) && (o.gone.IsZero() || o.gone.After(t))
}

// A cloud is the directory in which objects exist. It is looked at before each write to the
// backend, so a change to an object is never dated after a lock or a state that followed it.
type cloud struct {
	dir  string
	note func(format string, args ...any)

	mu      sync.Mutex
	objects []object
}

// seedPlan made the objects of the base commit, which are in state before a schedule begins.
const seedPlan = "seed"

func newCloud(t *testing.T, dir string, note func(string, ...any)) *cloud {
	c := &cloud{dir: dir, note: note}
	must(t, os.Mkdir(dir, 0o700))
	for _, key := range base.keys() {
		must(t, os.WriteFile(c.path("seed-"+key), fmt.Appendf(nil, `{"name": "%s.%s"}`, key, seedPlan), 0o600))
	}
	c.look()
	return c
}

func seededState() string {
	var instances []string
	for _, key := range base.keys() {
		instances = append(instances, fmt.Sprintf(`{"index_key": %q, "schema_version": 0, "attributes": {"id": "seed-%[1]s", "name": "%[1]s.%s"}}`, key, seedPlan))
	}
	return `{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "chaos", "outputs": {}, "resources": [{"mode": "managed",
"type": "lab_object", "name": "early", "provider": "provider[\"example.test/hashicorp/lab\"]", "instances": [` + strings.Join(instances, ",") + `]}]}`
}

func (c *cloud) path(id string) string { return filepath.Join(c.dir, id+".json") }

// look returns all that ever existed, in order.
func (c *cloud) look() []object {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries, _ := os.ReadDir(c.dir) // newCloud made it
	now, unseen := time.Now(), map[string]bool{}
	for _, e := range entries {
		if id, whole := strings.CutSuffix(e.Name(), ".json"); whole {
			unseen[id] = true
		}
	}
	for i, o := range c.objects {
		if !unseen[o.id] && o.gone.IsZero() {
			c.objects[i].gone = now
			c.note("%v is gone", o)
		}
		delete(unseen, o.id)
	}
	for id := range unseen {
		var file struct{ Name string }
		if data, err := os.ReadFile(c.path(id)); err == nil && json.Unmarshal(data, &file) == nil {
			key, plan, _ := strings.Cut(file.Name, ".")
			c.objects = append(c.objects, object{key: key, plan: plan, id: id, made: now})
			c.note("%v exists", c.objects[len(c.objects)-1])
		}
	}
	return slices.Clone(c.objects)
}

// created returns what the schedule's plans made.
func (c *cloud) created() []object {
	return slices.DeleteFunc(c.look(), func(o object) bool { return o.plan == seedPlan })
}

func (c *cloud) madeBy(plan string) []object {
	return slices.DeleteFunc(c.look(), func(o object) bool { return o.plan != plan })
}

func (c *cloud) existing() []object {
	return slices.DeleteFunc(c.look(), func(o object) bool { return !o.gone.IsZero() })
}

// verifier is the body of a program for `recover --verifier`, which says only what is present.
func (c *cloud) verifier() string {
	return `id=$(sed -n 's/.*"id": *"\([^"]*\)".*/\1/p')
if test -f ` + c.dir + `/"$id".json; then echo '{"exists": "present"}'; else echo '{"exists": "unknown"}'; fi`
}
