package detach

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const logSuffix, endSuffix = ".jsonl", ".end"

// A Log is the path of one run's files, without their suffixes. The names of logs sort by age.
type Log string

// Exists reports whether this machine has the log.
func (l Log) Exists() bool {
	_, err := os.Stat(string(l) + logSuffix)
	return l != "" && err == nil
}

// Remove deletes the log.
func (l Log) Remove() {
	_ = os.Remove(string(l) + endSuffix)
	_ = os.Remove(string(l) + logSuffix)
}

// Prune removes the logs beside l that are closed and not among the newest kept.
func (l Log) Prune(kept int) {
	dir := filepath.Dir(string(l))
	names, _ := fs.Glob(os.DirFS(dir), "*"+logSuffix)
	for _, name := range names[:max(len(names)-kept, 0)] {
		old := Log(filepath.Join(dir, strings.TrimSuffix(name, logSuffix)))
		if closed, _ := old.Closed(); closed {
			old.Remove()
		}
	}
}

// Closed reports whether the log's writer has closed it, or died.
func (l Log) Closed() (bool, error) {
	lock := flock.New(string(l)+logSuffix, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	return lock.TryRLock()
}

// Ending returns what was given to [LogWriter.End], or nil if that is not there whole. Call it once the log is closed.
func (l Log) Ending() []byte {
	data, _ := os.ReadFile(string(l) + endSuffix)
	if len(data) == 0 || data[len(data)-1] != '\n' {
		return nil
	}
	return data
}

// A LogWriter writes a log, and holds its lock until it is closed.
type LogWriter struct {
	log  Log
	file *os.File
	lock *flock.Flock
	torn bool
}

// Create makes the log, which only this user can read.
func (l Log) Create() (*LogWriter, error) {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(string(l)+logSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	w := &LogWriter{log: l, file: file, lock: flock.New(file.Name())}
	if err := w.lock.Lock(); err != nil {
		w.Close()
		l.Remove()
		return nil, err
	}
	return w, nil
}

// TakeCrashReports sends the report of a panic to the log, for a process whose stderr goes nowhere.
func (w *LogWriter) TakeCrashReports() { _ = debug.SetCrashOutput(w.file, debug.CrashOptions{}) }

// Append adds a line, newline included. It is not safe for concurrent use.
func (w *LogWriter) Append(line []byte) error {
	if w.torn { // the last write was cut short, and must not spoil this line too
		line = append([]byte("\n"), line...)
	}
	_, err := w.file.Write(line)
	w.torn = err != nil
	return err
}

// End saves how the run ended, as one line without its newline.
func (w *LogWriter) End(ending []byte) error {
	return os.WriteFile(string(w.log)+endSuffix, append(ending, '\n'), 0o600)
}

// Close tells readers that nothing more will come.
func (w *LogWriter) Close() {
	_ = w.lock.Close()
	_ = w.file.Close() // last, since closing it wakes the readers
}

// Follow calls take with each whole line, from the first, until take returns
// false or the log is closed. With a nil take, it only waits for that.
func (l Log) Follow(ctx context.Context, take func(line []byte) bool) error {
	file, err := os.Open(string(l) + logSuffix)
	if err != nil {
		return err
	}
	defer file.Close()
	changes := watch(file.Name(), take != nil)
	defer changes.close()
	lines := bufio.NewReader(file)
	var line []byte
	for interval := time.Millisecond; ctx.Err() == nil; {
		closed, err := l.Closed() // before reading, so that the last lines are not missed
		for take != nil && err == nil && ctx.Err() == nil {
			var part []byte
			part, err = lines.ReadBytes('\n')
			line = append(line, part...)
			if err == nil {
				if !take(line) {
					return nil
				}
				line = nil
				interval = time.Millisecond
			}
		}
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case closed:
			return ctx.Err()
		case changes.await(ctx, interval):
			interval = time.Millisecond // a dying process's files close just before its locks go
		default:
			interval = min(2*interval, changes.maxInterval())
		}
	}
	return ctx.Err()
}
