package evidence

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// MayProvision is false only if the configuration declares the resource at an address, and runs nothing when it is created.
func (e *Evidence) MayProvision(address string) bool {
	provisions, declared := e.Provisioners[tfstate.Address(address).InConfiguration()]
	return provisions || !declared
}

// readProvisioners reads the root module, and those that init installed. It leaves out what it cannot read.
func readProvisioners(dir, dataDir string) map[string]bool {
	var installed struct{ Modules []struct{ Key, Dir string } }
	data, _ := os.ReadFile(filepath.Join(dataDir, "modules", "modules.json"))
	_ = json.Unmarshal(data, &installed)
	dirs := map[string]string{"": dir}
	for _, m := range installed.Modules {
		if !filepath.IsAbs(m.Dir) {
			m.Dir = filepath.Join(dir, m.Dir)
		}
		if m.Key != "" {
			dirs["module."+strings.ReplaceAll(m.Key, ".", ".module.")+"."] = m.Dir
		}
	}
	all := map[string]bool{}
	for prefix, dir := range dirs {
		for _, resource := range resourcesIn(dir) {
			// An override file declares a resource again.
			address := prefix + strings.Join(resource.Labels, ".")
			all[address] = all[address] || runsOnCreate(resource)
		}
	}
	return all
}

func resourcesIn(dir string) (resources hcl.Blocks) {
	paths, _ := tfconfig.Files(dir)
	for _, path := range paths {
		file, problems := tfconfig.Parse(path)
		if problems.HasErrors() {
			return nil
		}
		resources = append(resources, blocksIn(file.Body, "resource", "type", "name")...)
	}
	return resources
}

// runsOnCreate counts an action as a provisioner, since it too runs apart from the provider's create.
func runsOnCreate(resource *hcl.Block) bool {
	onCreate := func(provisioner *hcl.Block) bool {
		content, _, _ := provisioner.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "when"}}})
		when := content.Attributes["when"]
		return when == nil || hcl.ExprAsKeyword(when.Expr) != "destroy"
	}
	triggers := func(lifecycle *hcl.Block) bool { return len(blocksIn(lifecycle.Body, "action_trigger")) > 0 }
	return slices.ContainsFunc(blocksIn(resource.Body, "provisioner", "type"), onCreate) ||
		slices.ContainsFunc(blocksIn(resource.Body, "lifecycle"), triggers)
}

func blocksIn(body hcl.Body, kind string, labels ...string) hcl.Blocks {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: kind, LabelNames: labels}}})
	return content.Blocks
}
