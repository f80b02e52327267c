package safeapply

import (
	"slices"
	"testing"

	"github.com/hashicorp/go-version"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestEachResourceIsSavedOnlyWhereThatIsKnownToWorkAndCheap(t *testing.T) {
	release := func(product tfmsg.Product, number string) tfmsg.Version {
		return tfmsg.Version{Product: product, Number: version.Must(version.NewVersion(number))}
	}
	many := func(n int, action tfmsg.Action) []outcome.Change {
		return slices.Repeat([]outcome.Change{{Action: action}}, n)
	}
	terraform, tofu, few := release(tfmsg.Terraform, "1.15.5"), release(tfmsg.OpenTofu, "1.11.5"), many(8, tfmsg.Create)
	for name, test := range map[string]struct {
		mode  SaveState
		apply saving
		own   string
		want  bool
	}{
		"s3":                    {apply: saving{terraform, statelock.S3, few, 1 << 20}, want: true},
		"azurerm":               {apply: saving{terraform, statelock.Azure, few, 0}, want: true},
		"pg":                    {apply: saving{tofu, statelock.Postgres, few, 0}, want: true},
		"OpenTofu's local":      {apply: saving{tofu, statelock.Local, few, 0}, want: true},
		"Terraform's local":     {apply: saving{terraform, statelock.Local, few, 0}},
		"gcs":                   {apply: saving{terraform, statelock.GCS, few, 0}},
		"http":                  {apply: saving{terraform, statelock.HTTP, few, 0}},
		"cloud":                 {apply: saving{terraform, statelock.Cloud, few, 0}},
		"http, when asked":      {mode: SaveEach, apply: saving{terraform, statelock.HTTP, few, 0}, want: true},
		"an old release":        {apply: saving{release(tfmsg.Terraform, "1.8.5"), statelock.S3, few, 0}},
		"a later Terraform":     {apply: saving{release(tfmsg.Terraform, "1.16.0"), statelock.S3, few, 0}},
		"a later OpenTofu":      {apply: saving{release(tfmsg.OpenTofu, "1.12.0"), statelock.S3, few, 0}},
		"200 creates":           {apply: saving{terraform, statelock.S3, many(200, tfmsg.Create), 0}, want: true},
		"201 creates":           {apply: saving{terraform, statelock.S3, many(201, tfmsg.Create), 0}},
		"101 replacements":      {apply: saving{terraform, statelock.S3, many(101, tfmsg.Replace), 0}},
		"a large state":         {apply: saving{terraform, statelock.S3, few, 20 << 20}},
		"turned off":            {mode: SaveTerraform, apply: saving{terraform, statelock.S3, few, 0}},
		"the user's own choice": {mode: SaveEach, apply: saving{terraform, statelock.S3, few, 0}, own: "60"},
	} {
		env := test.mode.environment(test.apply, func(string) string { return test.own })
		if got := env[persistVariable] != ""; got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
