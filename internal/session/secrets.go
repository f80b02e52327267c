package session

import (
	"context"
	"os"
	"path/filepath"

	"github.com/tfsafe/tfsafe/internal/backend/encryption"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Redact masks the secrets that the session knows of, which are none without a checkout. It reads the configuration each time.
func (s *Session) Redact(text string) string {
	if s.Terraform == nil || text == "" {
		return text
	}
	return s.Terraform.KnownSecrets().Redact(text)
}

// LearnSecrets learns those in the state, if that takes no command. A plan prints
// addresses and IDs as it refreshes them, long before it saves the state that they come from.
func (s *Session) LearnSecrets(ctx context.Context) {
	reader, ok := s.Inspector.(statelock.StateReader)
	if !ok || s.Terraform == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	state, _ := reader.ReadState(ctx) // Terraform says why a state cannot be read
	s.Terraform.LearnState(state)
}

// ledgerIn returns the state's ledger in records, which is given with retries. Only the store beside a state
// has its encryption, so where the backend names a key, no other store off this machine gets a copy of it.
func (s *Session) ledgerIn(records, given store.Store, beside bool) (_ *ledger.Ledger, err error) {
	secrecy := ledger.Secrecy{Redact: s.Redact}
	if s.Terraform != nil {
		secrecy.Learn = s.Terraform.Learn
	}
	if _, isDir := given.(*store.Dir); !beside && !isDir && encryption.HasOwnKey(s.Backend) {
		// What the user's directory holds is carried over to the store, so these have one of their own inside it.
		dir := filepath.Join(os.TempDir(), "tfsafe-secrets-"+s.State.Key())
		if local := LocalDir(given); local != "" {
			dir = filepath.Join(local, "secrets", "local")
		}
		secrecy.Local, err = store.NewDir(dir)
	}
	return ledger.Of(records, s.Backend).WithSecrecy(secrecy), err
}
