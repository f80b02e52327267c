package safeapply

import (
	"time"

	"github.com/tfsafe/tfsafe/internal/bridge"
)

// SetStorePatience shortens how long r rides out a store outage.
func SetStorePatience(r *Runner, d time.Duration) { bridge.To(r).StoreTimeout = d }
