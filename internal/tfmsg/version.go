package tfmsg

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/go-version"
)

// A Product is Terraform or OpenTofu.
type Product string

// The products.
const (
	Terraform Product = "Terraform"
	OpenTofu  Product = "OpenTofu"
)

// A Version is a product and its release.
type Version struct {
	Product Product
	Number  *version.Version
}

func (v Version) String() string { return fmt.Sprintf("%s %s", v.Product, v.Number) }

// AtLeast compares v with the given release of its own product.
func (v Version) AtLeast(terraform, openTofu string) bool {
	minimum := terraform
	if v.Product == OpenTofu {
		minimum = openTofu
	}
	return v.Number.Core().GreaterThanOrEqual(version.Must(version.NewVersion(minimum)))
}

// announcedVersion reads the fields of the message that opens a plan or an
// apply, of which each product fills its own. It returns nil if they make no sense.
func announcedVersion(terraform, openTofu string) *Version {
	product := Terraform
	if openTofu != "" {
		product = OpenTofu
	}
	number, err := version.NewVersion(cmp.Or(openTofu, terraform))
	if err != nil {
		return nil
	}
	return &Version{Product: product, Number: number}
}

// TakesVariablesAtApply reports whether the release has ephemeral variables.
func (v Version) TakesVariablesAtApply() bool { return v.AtLeast("1.10.0", "1.11.0") }
