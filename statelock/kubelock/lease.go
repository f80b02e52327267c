package kubelock

import (
	"encoding/json"

	"github.com/tfsafe/tfsafe/statelock"
)

const recordAnnotation = "app.terraform.io/lock-info"

type lease struct {
	Kind     string
	Metadata struct {
		ResourceVersion string
		Annotations     map[string]string
	}
	Spec struct{ HolderIdentity *string }

	whole json.RawMessage
}

func (l *lease) lock() *statelock.Lock {
	holder := l.Spec.HolderIdentity
	if holder == nil {
		return nil
	}
	if lock, err := statelock.ParseLock([]byte(l.Metadata.Annotations[recordAnnotation])); err == nil && lock.ID == *holder {
		return lock
	}
	// Terraform is kept out by any holder, even an empty one.
	if *holder == "" {
		return &statelock.Lock{ID: "unnamed-" + l.Metadata.ResourceVersion}
	}
	return &statelock.Lock{ID: *holder}
}

// released returns the Lease as it was read, resourceVersion included, less its holder.
func (l *lease) released() ([]byte, error) {
	var object map[string]any
	if err := json.Unmarshal(l.whole, &object); err != nil {
		return nil, err
	}
	delete(child(object, "spec"), "holderIdentity")
	delete(child(child(object, "metadata"), "annotations"), recordAnnotation)
	return json.Marshal(object)
}

func child(object map[string]any, name string) map[string]any {
	child, _ := object[name].(map[string]any)
	return child
}
