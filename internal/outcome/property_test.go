package outcome_test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

var counted = regexp.MustCompile(`"addr":"(terraform_data\.(?:a|created|deleted|replaced|updated))".*"action":"(?:create|update|delete|replace)"`)

// Each spoiler returns nil if it has nothing to spoil.
var spoilers = map[string]func(*rand.Rand, []string) []string{
	"cut before its summary": func(r *rand.Rand, lines []string) []string {
		summary := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"change_summary"`) })
		if summary < 0 {
			return nil
		}
		text := strings.TrimSpace(strings.Join(lines[:summary+1], ""))
		return slices.AppendSeq([]string{}, strings.Lines(text[:r.IntN(len(text))]))
	},
	"cut at a line before its summary": func(r *rand.Rand, lines []string) []string {
		summary := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"change_summary"`) })
		if summary < 0 {
			return nil
		}
		return lines[:r.IntN(summary+1)]
	},
	"missing its start": func(r *rand.Rand, lines []string) []string { return lines[1+r.IntN(len(lines)):] },
	"missing a counted change": func(r *rand.Rand, lines []string) []string {
		found := counted.FindAllStringSubmatch(strings.Join(lines, ""), -1)
		if len(found) == 0 {
			return nil
		}
		address := `"addr":"` + found[r.IntN(len(found))][1] + `"`
		return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, address) })
	},
	"with a damaged line": func(r *rand.Rand, lines []string) []string {
		i := r.IntN(len(lines))
		line := strings.TrimSpace(lines[i])
		at := 1 + r.IntN(len(line)-1)
		return slices.Replace(lines, i, i+1, [][]string{
			{line[:at] + "\n"},
			{line[min(at, len(line)/2):] + "\n"},
			{line[:at] + "\n", line[at:] + "\n"},
			{"[tf] " + line + "\n"},
			{line + line + "\n"},
		}[r.IntN(5)]...)
	},
	"twice": func(_ *rand.Rand, lines []string) []string { return slices.Concat(lines, lines) },
}

func TestNoSpoiledStreamGivesAnAllClear(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 10))
	for _, c := range captures(t, "*") {
		for _, how := range slices.Sorted(maps.Keys(spoilers)) {
			for range 25 {
				lines := spoilers[how](random, slices.Clone(c.lines))
				if lines == nil {
					break
				}
				exit := tfcli.Exit{Code: []int{0, 0, 2, c.code}[random.IntN(4)], Direct: random.IntN(2) == 0}
				f := fold(lines...)
				plan, apply := f.Plan(exit, false), f.Apply(outcome.Facts{Exit: exit, HasChanges: true})
				// Behind a wrapper, lines that are missing may have been work.
				unspent := apply.Kind == outcome.NeverStarted && !exit.Direct && strings.HasPrefix(c.name, "apply") && c.name != "apply-stale"
				if plan.Planned || apply.Kind.Complete() || unspent {
					t.Fatalf("%s on %s, %s, with %+v: planned is %v, and the apply is %q:\n%s", c.name, c.binary, how, exit, plan.Planned, apply.Kind, strings.Join(lines, ""))
				}
			}
		}
	}
}
