package tfcli

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// MayEncryptState reports whether OpenTofu's encryption is configured, or that
// cannot be told. What [CLI.StatePull] returns is then decrypted, and must not be stored.
func (c *CLI) MayEncryptState() bool {
	paths, err := tfconfig.Files(c.dir)
	if err != nil || c.env["TF_ENCRYPTION"] != "" {
		return true
	}
	blocks := func(body hcl.Body, name string) hcl.Blocks {
		content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: name}}})
		return content.Blocks
	}
	for _, path := range paths {
		file, _ := tfconfig.Parse(path)
		if file == nil {
			return true
		}
		for _, settings := range blocks(file.Body, "terraform") {
			if len(blocks(settings.Body, "encryption")) > 0 {
				return true
			}
		}
	}
	return false
}
