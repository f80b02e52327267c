package safeapply

import "time"

// SetStorePatience shortens how long r rides out a store outage.
func SetStorePatience(r *Runner, d time.Duration) { r.storePatience = d }
