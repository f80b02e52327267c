// Package applylog turns the saved log of an apply, plain or -json, into the
// journal that tfsafe would have kept of it.
package applylog

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A Log is what one writer's output says.
type Log struct {
	Entries []ledger.Entry `json:"entries"`
	// Ended is true if the log includes the end of the apply. Otherwise more may have been done than it shows.
	Ended bool `json:"ended"`
	// Collisions are the addresses whose create was refused because the object exists.
	Collisions []string `json:"collisions,omitempty"`
}

var (
	errNoApply = errors.New("it holds no output of a Terraform apply; give the job's raw log as text, not an archive or a web page")
	errJoined  = errors.New("several -json messages share this line; give them one to a line, as Terraform printed them")
	errBroken  = errors.New("this line is wrapped or cut short, so an ID may be wrong; give the job's raw log")
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

type parser struct {
	Log
	recognised bool
	// atCut is true on a last line with no end, where a killed writer may have stopped.
	atCut bool
	// inAddress is true after a line that could be the first part of a wrapped address.
	inAddress bool
	// completed counts the work that the next summary should add up to.
	completed int
	// collided is true from an error that says so until the address that it is about.
	collided bool
}

// Parse reads a log. Its errors name a line by number, and never quote it.
func Parse(data []byte) (Log, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return Log{}, err
	}
	var p parser
	lines := strings.Split(lineEnds.Replace(string(data)), "\n")
	for i, line := range lines {
		p.atCut = i+1 == len(lines)
		if err := p.readLine(line); err != nil && (!p.atCut || !errors.Is(err, errBroken)) {
			return Log{}, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if !p.recognised {
		return Log{}, errNoApply
	}
	return p.Log, nil
}

func (p *parser) readLine(line string) error {
	if isJSON, err := p.readJSON(line); isJSON {
		return err
	}
	return p.readText(line, time.Time{})
}

func (p *parser) add(e ledger.Entry) {
	p.recognised = true
	if e.Action == "read" || tfstate.Address(e.Address).Type() == "" {
		return
	}
	if e.Step == ledger.Completed {
		p.completed++
	}
	p.Entries = append(p.Entries, e)
	p.Ended = false
}

func (p *parser) end() {
	p.recognised = true
	p.Ended = true
}

// summarize checks Terraform's own count, which shows if lines went missing.
func (p *parser) summarize(counted int) error {
	if p.completed < counted {
		//nolint:staticcheck // a proper noun
		return fmt.Errorf("Terraform counts %d finished changes, but only %d can be read above; "+
			"give the whole raw log, or delete this line to use what there is", counted, p.completed)
	}
	p.completed = 0
	p.end()
	return nil
}
