package memstore

import (
	"testing"

	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

func TestItIsAStore(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return New() })
}
