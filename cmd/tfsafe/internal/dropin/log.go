package dropin

import (
	"bufio"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/safeapply"
)

const logInterval = 100 * time.Millisecond

// relayLog copies the log that TF_LOG asks for to stderr, masked. It goes by way of a
// private file, since on Terraform's own stderr it would be taken for its errors.
func (s *command) relayLog(secrets func() *redact.Redactor, log *os.File) (stop func()) {
	lines := bufio.NewReader(log)
	partial := ""
	catchUp := func() {
		var whole strings.Builder
		for {
			text, err := lines.ReadString('\n')
			partial += text
			if err != nil {
				break
			}
			whole.WriteString(partial)
			partial = ""
		}
		if whole.Len() > 0 {
			s.view.send(toStderr, secrets().Clean(whole.String()))
		}
	}
	stopped := make(chan struct{})
	var relaying sync.WaitGroup
	relaying.Go(func() {
		defer catchUp()
		for {
			select {
			case <-stopped:
				return
			case <-time.After(logInterval):
				catchUp()
			}
		}
	})
	return func() {
		close(stopped)
		relaying.Wait()
	}
}

// planningRunner returns the runner for a plan or an apply, with its log relayed.
func (s *command) planningRunner() (*safeapply.Runner, error) {
	if !s.terraform.DropsLogging() {
		return s.runner(s.line.dir, s.options)
	}
	dir, remove, err := scratch.Dir("log")
	if err != nil {
		return nil, err
	}
	s.cleanUps = append(s.cleanUps, remove)
	log, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	s.cleanUps = append(s.cleanUps, func() { _ = log.Close() })
	s.options.Env["TF_LOG_PATH"] = log.Name()
	runner, err := s.runner(s.line.dir, s.options)
	if err == nil {
		s.cleanUps = append(s.cleanUps, s.relayLog(bridge.To(runner).Secrets, log))
	}
	return runner, err
}
