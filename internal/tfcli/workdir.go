package tfcli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/tfsafe/tfsafe/statelock"
)

// A Claim is something that runs on one machine take turns with. A crash frees it.
type Claim struct {
	// Description says who would be in the way.
	Description string
	path        string
}

// InitClaims are what an init writes to: the directory, and any plugin cache.
func (c *CLI) InitClaims() []Claim {
	claims := []Claim{{"another run in " + c.dir, filepath.Join(c.dataDir(), ownFolder+".lock")}}
	if cache := c.env["TF_PLUGIN_CACHE_DIR"]; cache != "" {
		// Terraform does not create the cache, and says so if it is missing.
		if _, err := os.Stat(c.path(cache)); err == nil {
			claims = append(claims, Claim{"another init that uses the plugin cache " + cache, filepath.Join(c.path(cache), "."+ownFolder+".lock")})
		}
	}
	return claims
}

// StateClaim is the use of this directory for one state. Other states can use it meanwhile.
func (c *CLI) StateClaim(state statelock.State) Claim {
	return Claim{"another run in " + c.dir, filepath.Join(c.dataDir(), ownFolder, state.Key()+".lock")}
}

// Try returns nil if someone else has the claim.
func (c Claim) Try() (release func(), err error) {
	lock := flock.New(c.path)
	var got bool
	err = os.MkdirAll(filepath.Dir(c.path), 0o755)
	if err == nil {
		got, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("claiming %s: %w", filepath.Dir(c.path), err)
	}
	if !got {
		return nil, nil
	}
	return func() { _ = lock.Unlock() }, nil
}
