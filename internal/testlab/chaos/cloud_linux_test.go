package chaos

import (
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// These objects are terraform_data, which can be imported. A provisioner makes them.
	provisionedKeys = []string{"a", "b", "c"}
	// These are local_file, which cannot. The provider's plugin makes them.
	providerKeys = []string{"x", "y", "z"}
)

const resources = `
variable "plan" { default = "operator" }
variable "objects" {
  type    = set(string)
  default = []
}
resource "terraform_data" "object" {
  for_each = setintersection(var.objects, ["a", "b", "c"])
  provisioner "local-exec" {
    command = <<-END
      : >CLOUD/objects/${each.key}.${var.plan}.${self.id}
      echo ${each.key}.${var.plan}.${self.id} >>CLOUD/created
      sleep ${var.plan == "operator" ? "0" : "WORK"}
    END
  }
  provisioner "local-exec" {
    when    = destroy
    command = "rm -f CLOUD/objects/*.${self.id}"
  }
}
locals {
  contents = { for key in setintersection(var.objects, ["x", "y", "z"]) : key => format("%-4100s", "${key}.${var.plan}") }
}
resource "local_file" "object" {
  for_each = local.contents
  filename = "CLOUD/objects/${each.key}.${var.plan}.${sha1(each.value)}"
  content  = each.value
  lifecycle { ignore_changes = all }
}
`

// An object is something that a plan made. Its file shows that it exists, whatever state says.
type object struct{ key, plan, id string }

func parseObject(name string) object {
	parts := strings.Split(name, ".")
	return object{parts[0], parts[1], parts[2]}
}

func (o object) String() string { return o.key + "." + o.plan + "." + o.id }

func (o object) importable() bool { return slices.Contains(provisionedKeys, o.key) }

func (o object) address() string {
	if o.importable() {
		return fmt.Sprintf("terraform_data.object[%q]", o.key)
	}
	return fmt.Sprintf("local_file.object[%q]", o.key)
}

// A cloud is the directory in which objects exist.
type cloud struct {
	t    *testing.T
	dir  string
	work time.Duration
}

// seeded exists, and is in state, before a schedule begins.
var seeded = object{"a", "seed", "00000000-seed"}

func newCloud(t *testing.T, dir string, work time.Duration) *cloud {
	c := &cloud{t, dir, work}
	must(t, errors.Join(os.Mkdir(filepath.Join(dir, "objects"), 0o700), os.WriteFile(c.path(seeded), nil, 0o600), os.WriteFile(c.logPath(), nil, 0o600)))
	return c
}

func seededState() string {
	return `{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "chaos", "outputs": {}, "resources": [{
"mode": "managed", "type": "terraform_data", "name": "object", "provider": "provider[\"terraform.io/builtin/terraform\"]", "instances": [{
"index_key": "` + seeded.key + `", "schema_version": 0, "attributes": {"id": "` + seeded.id + `", "input": null, "output": null, "triggers_replace": null}}]}]}`
}

func (c *cloud) path(o object) string { return filepath.Join(c.dir, "objects", o.String()) }

func (c *cloud) logPath() string { return filepath.Join(c.dir, "created") }

func (c *cloud) seconds() string { return fmt.Sprintf("%.3f", c.work.Seconds()) }

func (c *cloud) config() string {
	return strings.NewReplacer("CLOUD", c.dir, "WORK", c.seconds()).Replace(resources)
}

// expect returns a plan's flags, and makes the provider's creates for it slow.
func (c *cloud) expect(plan string, keys []string) (flags []string) {
	for _, key := range keys {
		if slices.Contains(providerKeys, key) {
			c.slowDown(key, plan)
		}
	}
	return variables(plan, keys)
}

func variables(plan string, keys []string) []string {
	list, _ := json.Marshal(append([]string{}, keys...)) // strings always encode
	return []string{"--var=plan=" + plan, "--var=objects=" + string(list)}
}

// slowDown puts a pipe where the provider will write, and the content does not
// fit in it. So the object exists from the first byte, while the provider waits
// for the rest to be read, as it would for a cloud's reply.
func (c *cloud) slowDown(key, plan string) {
	content := fmt.Appendf(nil, "%-4100s", key+"."+plan)
	o := object{key, plan, fmt.Sprintf("%x", sha1.Sum(content))}
	ready := filepath.Join(c.dir, o.String())
	must(c.t, errors.Join(syscall.Mkfifo(c.path(o), 0o600), os.WriteFile(ready, content, 0o600)))
	fd, err := unix.Open(c.path(o), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must(c.t, err)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 4096)
	must(c.t, err)
	pipe := os.NewFile(uintptr(fd), o.String())
	log, err := os.OpenFile(c.logPath(), os.O_APPEND|os.O_WRONLY, 0)
	must(c.t, err)
	c.t.Cleanup(func() { _, _ = pipe.Close(), log.Close() })
	go func() {
		if _, err := pipe.Read(make([]byte, 1)); err == nil && os.Rename(ready, c.path(o)) == nil {
			_, _ = fmt.Fprintln(log, o)
			time.Sleep(c.work)
			_, _ = io.Copy(io.Discard, pipe) // until the test ends
		}
	}()
}

// created returns all that was ever made, in order.
func (c *cloud) created() (objects []object) {
	data, _ := os.ReadFile(c.logPath()) // newCloud made it
	for name := range strings.FieldsSeq(string(data)) {
		objects = append(objects, parseObject(name))
	}
	return objects
}

func (c *cloud) existing() (objects []object) {
	entries, _ := os.ReadDir(filepath.Join(c.dir, "objects")) // newCloud made it
	for _, e := range entries {
		if e.Type().IsRegular() {
			objects = append(objects, parseObject(e.Name()))
		}
	}
	return objects
}

// verifier is the body of a program for `recover --verifier`, which says only what is present.
func (c *cloud) verifier() string {
	return `id=$(sed -n 's/.*"id": *"\([^"]*\)".*/\1/p')
if test -f ` + c.dir + `/objects/*."$id"; then echo '{"exists": "present"}'; else echo '{"exists": "unknown"}'; fi`
}
