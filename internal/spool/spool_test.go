package spool

import (
	"bytes"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"
)

func TestWhatGoesInComesOutInOrderWithBoundedMemory(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	s := New()
	defer s.Close()
	var unread bytes.Buffer
	for range 400 {
		for range random.IntN(8) {
			p := make([]byte, random.IntN(memoryLimit/8))
			_, _ = source.Read(p)
			if unread.Write(p); !s.Add(p) {
				t.Fatal("data was dropped")
			}
		}
		if s.inMemory > 2*memoryLimit {
			t.Fatalf("%d bytes are in memory", s.inMemory)
		}
		want := unread.Next(random.IntN(memoryLimit / 2))
		got := make([]byte, len(want))
		if _, err := io.ReadFull(s, got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("read other bytes than were added: %v", err)
		}
	}
	if s.file == nil {
		t.Error("nothing ever went to disk")
	}
}

func TestWithoutADiskMemoryServesUpToALimit(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	s := New()
	defer s.Close()
	var kept int
	for kept <= lastResort && s.Add(make([]byte, memoryLimit)) {
		kept += memoryLimit
	}
	if kept != lastResort {
		t.Errorf("kept %d bytes, want %d", kept, lastResort)
	}
	if _, err := io.CopyN(io.Discard, s, int64(kept)); err != nil || !s.Add([]byte("more")) {
		t.Errorf("it did not recover once read: %v", err)
	}
}
