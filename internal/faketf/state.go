package faketf

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// Contents are what a state holds, or what a configuration asks for.
type Contents struct {
	// Resources are addresses in the root module, without keys.
	Resources []string
	Variables map[string]json.RawMessage
}

type object = map[string]any

func encode(value any) string {
	data, _ := json.Marshal(value) // it holds only text, numbers and JSON
	return string(data)
}

// ReadState implements [statelock.StateReader].
func (s *Stack) ReadState(context.Context) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Serial() == 0 {
		return nil, nil
	}
	return s.document(), nil
}

func (s *Stack) document() []byte {
	if s.Serial() == 0 {
		return []byte(`{"version":4}`)
	}
	resources := []object{}
	for _, address := range s.applied.Resources {
		resource := resourceAt(address)
		resource["provider"] = `provider["terraform.io/builtin/terraform"]`
		resource["instances"] = []object{{"schema_version": 0, "attributes": object{"id": address}}}
		resources = append(resources, resource)
	}
	return []byte(encode(object{"version": 4, "lineage": "fake", "serial": s.Serial(), "resources": resources}))
}

func resourceAt(address string) object {
	kind, name, _ := strings.Cut(address, ".")
	return object{"mode": "managed", "type": kind, "name": name}
}

// shown returns the contents as `terraform show -json` prints a state.
func (c Contents) shown() string {
	var resources []object
	for _, address := range c.Resources {
		resource := resourceAt(address)
		resource["address"] = address
		resource["values"] = object{"id": address}
		resources = append(resources, resource)
	}
	return encode(object{"format_version": "1.0", "values": object{"root_module": object{"resources": resources}}})
}

// A plan is what a plan file holds besides the state that it was made from.
type plan struct {
	Serial  int
	After   Contents
	Changes []change
}

type change struct {
	Address string
	Action  tfmsg.Action
}

// changesTo updates every resource if the variables differ, since it cannot know which use them.
func (c Contents) changesTo(wanted Contents) (changes []change) {
	sameVariables := maps.EqualFunc(c.Variables, wanted.Variables, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
	for _, address := range wanted.Resources {
		if !slices.Contains(c.Resources, address) {
			changes = append(changes, change{address, tfmsg.Create})
		} else if !sameVariables {
			changes = append(changes, change{address, tfmsg.Update})
		}
	}
	for _, address := range c.Resources {
		if !slices.Contains(wanted.Resources, address) {
			changes = append(changes, change{address, tfmsg.Delete})
		}
	}
	return changes
}

func (p plan) save(path string, prior []byte) error {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, data := range map[string]string{"tfstate": string(prior), "tfplan": encode(p)} {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name})
		if err == nil {
			_, err = w.Write([]byte(data))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), os.WriteFile(path, file.Bytes(), 0o600))
}

func loadPlan(path string) (p plan, err error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return p, err
	}
	defer archive.Close()
	data, err := fs.ReadFile(archive, "tfplan")
	if err != nil || json.Unmarshal(data, &p) != nil {
		return p, fmt.Errorf("%s is not a scripted Terraform's plan", path)
	}
	return p, nil
}

// shown returns the plan as `terraform show` prints it.
func (p plan) shown(asJSON bool) string {
	var text string
	var changes []object
	for _, c := range p.Changes {
		text += fmt.Sprintf("  # %s will be %sd\n", c.Address, c.Action)
		resource := resourceAt(c.Address)
		resource["address"] = c.Address
		resource["change"] = object{"actions": []tfmsg.Action{c.Action}}
		changes = append(changes, resource)
	}
	if !asJSON {
		return text
	}
	variables := object{}
	for name, value := range p.After.Variables {
		variables[name] = object{"value": value}
	}
	return encode(object{"format_version": "1.2", "variables": variables, "resource_changes": changes})
}
