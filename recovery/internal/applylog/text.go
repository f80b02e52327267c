package applylog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfstate"
)

// A phrase is what Terraform prints after an address.
type phrase struct {
	text   string
	step   ledger.Step
	action string
}

var phrases = []phrase{
	{": Creating...", ledger.Started, "create"},
	{": Modifying...", ledger.Started, "update"},
	{": Destroying...", ledger.Started, "delete"},
	{": Creation complete", ledger.Completed, "create"},
	{": Modifications complete", ledger.Completed, "update"},
	{": Destruction complete", ledger.Completed, "delete"},
	{": Creation errored", ledger.Errored, "create"},
	{": Modifications errored", ledger.Errored, "update"},
	{": Destruction errored", ledger.Errored, "delete"},
	{": Still creating...", stillGoing, "create"},
	{": Plan to create", ledger.Planned, "create"},
	{": Plan to update", ledger.Planned, "update"},
	{": Plan to replace", ledger.Planned, "replace"},
	{": Plan to delete", ledger.Planned, "delete"},
	{": Plan to remove", ledger.Planned, "forget"},
	{" will be created", ledger.Planned, "create"},
	{" will be updated in-place", ledger.Planned, "update"},
	{" is tainted, so must be replaced", ledger.Planned, "replace"},
	{" is tainted, so it must be replaced", ledger.Planned, "replace"},
	{" must be replaced", ledger.Planned, "replace"},
	{" will be replaced", ledger.Planned, "replace"},
	{" will be destroyed", ledger.Planned, "delete"},
	{" will no longer be managed", ledger.Planned, "forget"},
	{" will be removed from the", ledger.Planned, "forget"},
}

// stillGoing is a progress line. It counts as a start if the top of the log is missing.
const stillGoing ledger.Step = "still going"

var (
	endsInAddress = lazy.MustCompile(`(?:^|[^\pL\pN_."-])(` + tfstate.AddressSyntax + `)(?: \(deposed object \w+\))?$`)
	idSuffix      = lazy.MustCompile(`^[^\[]*\[\w+=(.*)\]$`)
	summary       = lazy.MustCompile(`(?:Apply|Destroy) complete! Resources:(.*)`)
	summaryCount  = lazy.MustCompile(`(\d+) (?:added|changed|destroyed)`)
	lastWords     = lazy.MustCompile(`Error (?:acquiring|releasing) the state lock|Failed to persist state|No changes\. |(?:^|  )with ` +
		tfstate.AddressSyntax + `,$`)
	alreadyExists = lazy.MustCompile(`(?i)already ?(exists|owned)`)
	errorAbout    = lazy.MustCompile(`(?:^|  )with (` + tfstate.AddressSyntax + `),$`)
	wholeIDLine   = lazy.MustCompile(`\S: [A-Z].*\[id=.*\]|│|Error`)
	addressStart  = lazy.MustCompile(`^(?:# )?module\.\S*(?:\["[^\]]*)?$`)
	echo          = lazy.MustCompile(`\((?:local|remote)-exec\):|::debug::|##\[debug\]|::set-output `)
	timestamp     = lazy.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)`)
	// Colour codes whose escape character was lost, or spelled out, in copying.
	strayColour = lazy.MustCompile(`(?:\^\[|␛|\x{fffd})?\[\d{1,2}(?:;\d{1,3})*m`)
)

// readText reads a line of plain output. at is its time, if something around it says.
func (p *parser) readText(line string, at time.Time) error {
	line = plain.Strip(line)
	if strings.Contains(line, "[0m") {
		line = strayColour().ReplaceAllString(line, "")
	}
	line = strings.TrimSpace(strings.ReplaceAll(line, "\u00a0", " "))
	continues := p.inAddress
	p.inAddress = strings.Contains(line, "module.") && addressStart().MatchString(line)
	for _, phrase := range phrases {
		// The last one, since a key may hold anything.
		if i := strings.LastIndex(line, phrase.text); i >= 0 {
			if span := endsInAddress().FindStringSubmatchIndex(line[:i]); span != nil && !isEcho(line[:i]) {
				if continues {
					return errBroken
				}
				e := ledger.Entry{Time: cmp.Or(timeOf(line[:span[2]]), at), Step: phrase.step, Action: phrase.action, Address: line[span[2]:span[3]]}
				return p.readEvent(e, line[i+len(phrase.text):])
			}
		}
	}
	p.readError(line)
	match := summary().FindStringSubmatch(line)
	switch {
	case isEcho(line):
	case strings.Contains(line, "[id=") && !wholeIDLine().MatchString(line):
		return errBroken
	case match != nil:
		return p.summarize(total(match[1]))
	case lastWords().MatchString(line):
		p.end()
	}
	return nil
}

// readError notes a collision. A heading that was wrapped may hide one, which only leaves a doubt.
func (p *parser) readError(line string) {
	if strings.Contains(line, "Error: ") {
		p.collided = alreadyExists().MatchString(line) && !strings.Contains(line, "provisioner")
	} else if p.collided && errorAbout().MatchString(line) {
		p.Collisions = append(p.Collisions, errorAbout().FindStringSubmatch(line)[1])
		p.collided = false
	}
}

// readEvent adds an entry. rest is what followed its phrase.
func (p *parser) readEvent(e ledger.Entry, rest string) error {
	match := idSuffix().FindStringSubmatch(rest)
	switch {
	case e.Step == stillGoing:
		e.Step = ledger.Started
		if p.hasStarted(e) {
			return nil
		}
	case e.Step == ledger.Planned:
	case match != nil && !strings.Contains(match[1], "[id="):
		e.ID = match[1]
	case strings.Contains(rest, "["):
		return errBroken
	case p.atCut && (e.Step == ledger.Completed || e.Action != "create"):
		return errBroken // its ID may have been next
	}
	p.add(e)
	return nil
}

func (p *parser) hasStarted(start ledger.Entry) bool {
	for _, e := range slices.Backward(p.Entries) {
		if e.Address == start.Address && e.Step == start.Step && e.Action == start.Action {
			return true
		}
	}
	return false
}

// isEcho reports whether text introduces a provisioner's output, or a CI
// system's second copy of Terraform's.
func isEcho(text string) bool {
	return (strings.Contains(text, "-exec)") || strings.Contains(text, "::") || strings.Contains(text, "##[")) && echo().MatchString(text)
}

func total(counts string) (sum int) {
	for _, match := range summaryCount().FindAllStringSubmatch(counts, -1) {
		n, _ := strconv.Atoi(match[1])
		sum += n
	}
	return sum
}

// timeOf returns the time in a line's prefix. One without a date or a
// zone cannot be compared with another writer's, and is left out.
func timeOf(prefix string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, strings.Replace(timestamp().FindString(prefix), " ", "T", 1))
	return at.UTC()
}
