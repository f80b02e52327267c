package statelock

import "context"

// StateReader is an [Inspector] that can read the state document without
// Terraform. It takes no lock and never creates a state, which `terraform init`
// does on the gcs, azurerm and pg backends.
type StateReader interface {
	// ReadState returns the document as the backend stores it, which may be
	// encrypted by OpenTofu. It returns nil, nil only on positive evidence that
	// there is no state: being denied access is an error. An empty document is
	// no state, as it is to Terraform.
	ReadState(ctx context.Context) ([]byte, error)
}
