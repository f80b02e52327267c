// Package spool is a pipe whose writer never waits for its reader.
package spool

import (
	"io"
	"os"
	"sync"
)

const (
	// memoryLimit is how far the reader may fall behind before data goes to disk.
	memoryLimit = 1 << 20
	// lastResort is how much is kept in memory when the disk takes no more.
	lastResort = 16 << 20
)

// A Spool holds what was written and not yet read: a little in memory, the rest
// in a private temporary file. It has one reader.
type Spool struct {
	mu       sync.Mutex
	changed  *sync.Cond
	segments []segment
	inMemory int
	file     *os.File
	fileEnd  int64
	closed   bool
}

// A segment is data in memory, or else a range of the file.
type segment struct {
	data       []byte
	start, end int64
}

// New returns an empty spool.
func New() *Spool {
	s := &Spool{}
	s.changed = sync.NewCond(&s.mu)
	return s
}

// Add appends p, which the spool then owns, whole or not at all. It reports
// false if the spool is closed, or if both the disk and its memory are full.
func (s *Spool) Add(p []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Signal()
	switch {
	case s.closed:
		return false
	case len(p) == 0, s.inMemory >= memoryLimit && s.spill(p):
		return true
	case s.inMemory >= lastResort:
		return false
	}
	s.segments = append(s.segments, segment{data: p})
	s.inMemory += len(p)
	return true
}

func (s *Spool) spill(p []byte) bool {
	if s.file == nil {
		f, err := os.CreateTemp("", "tfsafe-output-")
		if err != nil {
			return false
		}
		_ = os.Remove(f.Name()) // so that a crash leaves nothing; Windows refuses
		s.file = f
	}
	if _, err := s.file.WriteAt(p, s.fileEnd); err != nil {
		return false
	}
	start := s.fileEnd
	s.fileEnd += int64(len(p))
	if last := &s.segments[len(s.segments)-1]; last.data == nil {
		last.end = s.fileEnd
	} else {
		s.segments = append(s.segments, segment{start: start, end: s.fileEnd})
	}
	return true
}

// Read waits for data. It returns io.EOF once the spool is closed.
func (s *Spool) Read(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.segments) == 0 && !s.closed {
		s.changed.Wait()
	}
	if s.closed {
		return 0, io.EOF
	}
	first := &s.segments[0]
	if first.data != nil {
		n = copy(p, first.data)
		first.data = first.data[n:]
		s.inMemory -= n
	} else {
		n, err = s.file.ReadAt(p[:min(int64(len(p)), first.end-first.start)], first.start)
		first.start += int64(n)
	}
	if len(first.data) == 0 && first.start == first.end {
		*first = segment{}
		s.segments = s.segments[1:]
	}
	if len(s.segments) == 0 {
		s.fileEnd = 0
	}
	return n, err
}

// Close drops whatever is unread.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	s.closed = true
	s.segments = nil
	s.file = nil
	s.changed.Signal()
}
