package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

//go:embed stack/main.tf
var config string

const (
	network  = "terraform_data.network"
	database = "terraform_data.database"
	hotfix   = "terraform_data.hotfix"
)

// A stage is one state, a directory that plays the cloud, and two checkouts.
type stage struct {
	out        io.Writer
	dir        string
	backend    *httpbackend.Server
	ci, laptop *tfexec.Terraform
	options    safeapply.Options
	running    sync.WaitGroup
}

// perform plays one act on a new stage, and then compares state with the cloud.
func perform(ctx context.Context, binary string, out io.Writer, play func(context.Context, *stage) error) error {
	binary, err := exec.LookPath(binary)
	if err != nil {
		return err
	}
	s := &stage{out: out, backend: httpbackend.Start(), options: safeapply.Options{Binary: binary}}
	defer s.backend.Close()
	s.dir, err = os.MkdirTemp("", "tfsafe-incident-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	ctx, cancel := context.WithCancel(ctx)
	defer s.running.Wait()
	defer cancel()

	if err := s.prepare(ctx); err != nil {
		return err
	}
	if err := play(ctx, s); err != nil {
		return err
	}
	return s.compareWithCloud()
}

func (s *stage) prepare(ctx context.Context) (err error) {
	if err := os.Mkdir(s.path("objects"), 0o700); err != nil {
		return err
	}
	s.options.Store, err = store.NewDir(s.path("store"))
	if err != nil {
		return err
	}
	s.ci, err = s.checkOut(ctx, "ci")
	if err != nil {
		return err
	}
	s.laptop, err = s.checkOut(ctx, "laptop")
	if err != nil {
		return err
	}
	return s.ci.Apply(ctx, tfexec.Target(network))
}

func (s *stage) checkOut(ctx context.Context, name string) (*tfexec.Terraform, error) {
	err := errors.Join(
		os.Mkdir(s.path(name), 0o700),
		os.WriteFile(s.path(name, "main.tf"), []byte(s.backend.Block()+config), 0o600),
		os.WriteFile(s.path(name, "terraform.tfvars"), fmt.Appendf(nil, "cloud = %q\n", s.dir), 0o600))
	if err != nil {
		return nil, err
	}
	tf, err := tfexec.NewTerraform(s.path(name), s.options.Binary)
	if err != nil {
		return nil, err
	}
	return tf, tf.Init(ctx)
}

func (s *stage) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

func (s *stage) say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func (s *stage) start(apply func() error) <-chan error {
	done := make(chan error, 1)
	s.running.Go(func() { done <- apply() })
	return done
}

// startDatabase starts CI's apply, and returns once the database is being built.
// finish lets the build end, and returns the apply's error.
func (s *stage) startDatabase(apply func() error) (finish func() error, err error) {
	done := s.start(apply)
	for {
		select {
		case err := <-done:
			return nil, errors.Join(errors.New("the apply ended before it reached the database"), err)
		case <-time.After(50 * time.Millisecond):
		}
		if _, err := os.Stat(s.path("building")); err == nil {
			s.say("Minute 0: CI starts to build the database.")
			return func() error { return errors.Join(os.Remove(s.path("building")), <-done) }, nil
		}
	}
}

// awaitLockSaying waits until the lock's Info has the text, and prints it.
func (s *stage) awaitLockSaying(ctx context.Context, text string) error {
	for {
		if lock, err := statelock.ParseLock(s.backend.Lock()); err == nil && strings.Contains(lock.Info, text) {
			s.say("The lock says:\n  %s", lock.Info)
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Check makes the stage a [recovery.Verifier] that looks in the cloud.
func (s *stage) Check(_ context.Context, q recovery.Query) (recovery.Finding, error) {
	objects, err := os.ReadDir(s.path("objects"))
	switch {
	case err != nil || q.ID == "":
		return recovery.Finding{Exists: recovery.Unknown}, err
	case slices.ContainsFunc(objects, func(o os.DirEntry) bool { return o.Name() == q.ID }):
		return recovery.Finding{Exists: recovery.Present, Detail: "in the cloud"}, nil
	}
	return recovery.Finding{Exists: recovery.Absent}, nil
}

func (s *stage) compareWithCloud() error {
	objects, err := os.ReadDir(s.path("objects"))
	if err != nil {
		return err
	}
	var lost []string
	for _, object := range objects {
		name, err := os.ReadFile(s.path("objects", object.Name()))
		if err != nil {
			return err
		}
		if !bytes.Contains(s.backend.State(), []byte(object.Name())) {
			lost = append(lost, string(name))
		}
	}
	if len(lost) > 0 {
		s.say("Result: %d objects exist. Managed by nobody: %s.", len(objects), strings.Join(lost, ", "))
	} else {
		s.say("Result: %d objects exist, and state has them all.", len(objects))
	}
	return nil
}
