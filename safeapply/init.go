package safeapply

import (
	"context"

	"github.com/tfsafe/tfsafe/internal/terraform"
	"github.com/tfsafe/tfsafe/statelock"
)

// init runs `terraform init`. Without opts, it does so only if that was never done.
func (s *session) init(ctx context.Context, opts *InitOptions) error {
	if wanted, err := s.wantsInit(opts); !wanted {
		return err
	}
	s.patience = newPatience(&s.opts, s.usual)
	release, err := s.awaitDirectory(ctx)
	if err != nil {
		return err
	}
	defer release()
	// Whoever had the directory may have initialised it.
	if wanted, err := s.wantsInit(opts); !wanted {
		return err
	}
	var args terraform.InitArgs
	if opts != nil {
		args = terraform.InitArgs(*opts)
	}
	exit, err := s.terraform.Init(ctx, args, terraform.Watcher{Message: s.relay})
	if err != nil || exit.Code == 0 {
		return err
	}
	// Some backends lock to create an empty state.
	if d := statelock.Diagnose(exit.Stderr()); d.Found && d.Kind != statelock.Other {
		return &LockError{Kind: d.Kind, Lock: d.Lock, detail: d.Message}
	}
	return newTerraformError(ctx, "init", exit, nil)
}

func (s *session) wantsInit(opts *InitOptions) (bool, error) {
	if opts != nil {
		return true, nil
	}
	return s.terraform.NeedsInit()
}
