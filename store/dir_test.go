package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/store"
	"github.com/tfsafe/tfsafe/store/storetest"
)

const (
	// writerEnv makes the test binary a writer: "ROLE DIRECTORY".
	writerEnv = "TFSAFE_TEST_WRITER"
	appends   = 20
	bigValue  = 256 << 10
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	if role, root, ok := strings.Cut(os.Getenv(writerEnv), " "); ok {
		if err := write(role, root); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// write either appends to "key" a few times, or keeps replacing it with a big
// value of one repeated byte.
func write(role, root string) error {
	ctx := context.Background()
	s, err := store.NewDir(root)
	if err != nil {
		return err
	}
	for done := 0; role == "replace" || done < appends; {
		value, version, err := s.Get(ctx, "key")
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if value = append(value, 'x'); role == "replace" {
			value = bytes.Repeat([]byte{value[0] + 1}, bigValue)
		}
		if _, err := s.Put(ctx, "key", value, version); err == nil {
			done++
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}

func startWriter(t *testing.T, role string, s *store.Dir) *testlab.Process {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), writerEnv+"="+role+" "+s.Path())
	return testlab.Start(t, cmd)
}

func newDir(t *testing.T) *store.Dir {
	t.Helper()
	s, err := store.NewDir(filepath.Join(t.TempDir(), "not yet", "there"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func create(t *testing.T, s store.Store, key string) store.Version {
	t.Helper()
	version, err := s.Put(t.Context(), key, []byte("value"), store.Absent)
	if err != nil {
		t.Fatal(err)
	}
	return version
}

func TestDirConforms(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return newDir(t) })
}

func TestProcessesLoseNoUpdate(t *testing.T) {
	s := newDir(t)
	var writers []*testlab.Process
	for range 6 {
		writers = append(writers, startWriter(t, "append", s))
	}
	for _, w := range writers {
		if code := w.Wait(t); code != 0 {
			t.Fatalf("a writer exited %d: %s", code, w.Output())
		}
	}
	if value, _, err := s.Get(t.Context(), "key"); err != nil || len(value) != len(writers)*appends {
		t.Errorf("%d appends survived (error %v), want %d", len(value), err, len(writers)*appends)
	}
}

func TestValuesStayWholeWhileWritersAreKilled(t *testing.T) {
	s := newDir(t)
	read := func() store.Version {
		value, version, err := s.Get(t.Context(), "key")
		if errors.Is(err, store.ErrNotFound) {
			return store.Absent
		}
		if err != nil || len(value) != bigValue || bytes.Count(value, value[:1]) != bigValue {
			t.Fatalf("read a torn value of %d bytes (error %v)", len(value), err)
		}
		return version
	}
	for range 10 {
		writer := startWriter(t, "replace", s)
		for range 3 {
			before := read()
			testlab.Eventually(t, "a write", func() bool { return read() != before })
		}
		writer.Kill()
	}
	if _, err := s.Put(t.Context(), "key", nil, read()); err != nil {
		t.Errorf("Put after the kills: %v", err)
	}
}

func TestDirIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	s := newDir(t)
	create(t, s, "secrets/state/run")
	got := map[string]fs.FileMode{}
	err := fs.WalkDir(os.DirFS(s.Path()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			got[name] = info.Mode().Perm()
		}
		return err
	})
	if err != nil || got["secrets/state/run.json"] != 0o600 {
		t.Fatalf("modes = %v, %v; want a 0600 record", got, err)
	}
	for name, mode := range got {
		if mode&0o077 != 0 {
			t.Errorf("%s has mode %o", name, mode)
		}
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	s := newDir(t)
	if _, _, err := s.Get(t.Context(), "a/b"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("Get: %v", err)
	}
	if keys, err := s.List(t.Context(), "a"); err != nil || len(keys) != 0 {
		t.Errorf("List = %q, %v", keys, err)
	}
	if _, err := os.Stat(s.Path()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the directory exists (error %v)", err)
	}
}

func TestListSkipsForeignFiles(t *testing.T) {
	s := newDir(t)
	create(t, s, "a/b")
	for _, name := range []string{".staged-1", "b.json~", "b copy.json", "notes.txt"} {
		if err := os.WriteFile(filepath.Join(s.Path(), "a", name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if keys, err := s.List(t.Context(), "a"); err != nil || !slices.Equal(keys, []string{"a/b"}) {
		t.Errorf("List = %q, %v", keys, err)
	}
}

func TestStuckWriterHoldsUpOnlyWritersAndOnlyUntilTheirDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDir(t)
		version := create(t, s, "key")
		stuck := flock.New(filepath.Join(s.Path(), ".lock"))
		if err := stuck.Lock(); err != nil {
			t.Fatal(err)
		}
		defer stuck.Close()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := s.Put(ctx, "key", []byte("other"), version); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Put: %v", err)
		}
		if value, _, err := s.Get(t.Context(), "key"); err != nil || string(value) != "value" {
			t.Errorf("Get = %q, %v", value, err)
		}
		if left, _ := filepath.Glob(filepath.Join(s.Path(), ".staged-*")); len(left) > 0 {
			t.Errorf("the failed Put left %q", left)
		}
	})
}

func TestDefault(t *testing.T) {
	home, state := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for variable, want := range map[string]string{
		state: filepath.Join(state, "tfsafe"),
		"":    filepath.Join(home, ".local", "state", "tfsafe"),
		// Following it would give each working directory a store of its own.
		"relative": filepath.Join(home, ".local", "state", "tfsafe"),
	} {
		t.Setenv("XDG_STATE_HOME", variable)
		if s, err := store.Default(); err != nil || s.Path() != want {
			t.Errorf("XDG_STATE_HOME=%s: got %v, %v; want %s", variable, s, err, want)
		}
	}
}
