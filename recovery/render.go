package recovery

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Text returns the report for a terminal. Objects that no writer touched and
// that need nothing are only counted.
func (r *Report) Text() string {
	var page textPage
	r.render(&page)
	return page.String()
}

// Markdown is [Report.Text] for a ticket or a pull request.
func (r *Report) Markdown() string {
	var page markdownPage
	r.render(&page)
	return page.String()
}

// A page lays out text that it cannot trust.
type page interface {
	heading(text string)
	list(items []string)
	table(rows [][]string)
}

func (r *Report) render(p page) {
	p.heading("Recovery report: " + r.State.String())
	summary := []string{r.tally() + "."}
	for _, hold := range r.Holds {
		summary = append(summary, fmt.Sprintf("On hold: %s.", hold))
	}
	p.list(slices.Concat(summary, r.Notes))

	section := func(title string, rows [][]string) {
		if len(rows) > 1 {
			p.heading(title)
			p.table(rows)
		}
	}
	objects, advice := r.objectRows()
	section("Objects", objects)
	section("Lost versions", r.forkRows())
	for _, d := range slices.Backward(r.Doubts) {
		advice = slices.Insert(advice, 0, d.advice())
	}
	if len(advice) > 0 {
		p.heading("What to do")
		p.list(advice)
	}
	for _, w := range r.Writers {
		section(writerTitle(w), writerRows(w))
		section("Cloud calls of "+w.Name, callRows(w.Calls))
	}
	section("Cloud calls on things that no writer recorded", callRows(r.Unexplained))
	section("Versions of the state", r.versionRows())
	section("Sources", r.sourceRows())
}

func (r *Report) forkRows() [][]string {
	rows := [][]string{{"ID", "Time", "Serial", "Source", "Resolution"}}
	for _, f := range r.Forks {
		resolution := strings.ReplaceAll(string(f.Resolution), "_", " ")
		rows = append(rows, []string{f.ID, evidence.Clock(f.Time), strconv.FormatUint(f.Serial, 10), f.Source, resolution})
	}
	return rows
}

func (r *Report) sourceRows() [][]string {
	rows := [][]string{{"Source", "Read", "Detail"}}
	for _, s := range r.Sources {
		rows = append(rows, []string{s.Name, yesOrNo(s.Read), s.Detail})
	}
	return rows
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func (r *Report) tally() string {
	counts := map[Condition]int{}
	for _, o := range r.Objects {
		counts[o.Condition]++
	}
	var parts []string
	for _, c := range []Condition{Orphan, Duplicate, Gone, Tainted, Deposed, Unfinished, MayHaveStarted, Managed, Removed} {
		if counts[c] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[c], conditionWords(c)))
		}
	}
	return "Objects: " + cmp.Or(strings.Join(parts, ", "), "none")
}

func conditionWords(c Condition) string { return strings.ReplaceAll(string(c), "_", " ") }

func (r *Report) objectRows() (rows [][]string, advice []string) {
	var settled [][]string
	rows = [][]string{{"Address", "ID", "In state", "Exists", "Condition", "Next", "Evidence"}}
	for _, o := range r.Objects {
		if o.Mergeable {
			o.Next = StepMerge
		}
		row := []string{o.Address, cmp.Or(o.ID, "?"), yesOrNo(o.InState), string(o.Exists), conditionWords(o.Condition), string(o.Next), o.story()}
		switch {
		case !o.needsNothing():
			rows = append(rows, row)
			advice = append(advice, o.label()+": "+o.Advice)
		case len(o.History) > 0 || !o.InState:
			settled = append(settled, row)
		}
	}
	return append(rows, settled...), advice
}

func (o *Object) story() string {
	var parts []string
	for _, work := range o.History {
		text := workWords(work) + " by " + work.Writer
		if !work.Time.IsZero() {
			text += " at " + evidence.Clock(work.Time)
		}
		parts = append(parts, text)
	}
	if o.LastSeen != "" {
		parts = append(parts, "last in "+o.LastSeen)
	}
	if o.Grounds != "" {
		parts = append(parts, string(o.Exists)+": "+o.Grounds)
	}
	return strings.Join(parts, "; ")
}

func workWords(w Work) string {
	switch w.Result {
	case Completed:
		return map[safeapply.Action]string{
			safeapply.ActionCreate: "created", safeapply.ActionUpdate: "changed", safeapply.ActionDelete: "destroyed",
		}[w.Action]
	case Planned:
		return string(w.Action) + " may have been started"
	}
	if w.Provisioning {
		return "created, and provisioning " + string(w.Result)
	}
	return string(w.Action) + " " + string(w.Result)
}

func writerTitle(w Writer) string {
	if w.RunID == "" {
		return "Timeline of " + w.Name
	}
	return fmt.Sprintf("Timeline of %s by %s (outcome: %s)", w.Name, w.Who, cmp.Or(w.Outcome, "never recorded"))
}

func writerRows(w Writer) [][]string {
	rows := [][]string{{"Time", "What", "Address", "ID"}}
	for _, work := range w.Timeline {
		rows = append(rows, []string{evidence.Clock(work.Time), workWords(work), work.Address, work.ID})
	}
	return rows
}

func callRows(calls []liveness.Call) [][]string {
	rows := [][]string{{"Time", "User", "Call", "Resources"}}
	for _, c := range calls {
		name := c.Service + " " + c.Name
		if c.Failed {
			name += " (failed)"
		}
		rows = append(rows, []string{evidence.Clock(c.Time), c.User, name, strings.Join(c.Resources, ", ")})
	}
	return rows
}

func (r *Report) versionRows() [][]string {
	rows := [][]string{{"Time", "Serial", "Objects", "Source"}}
	for _, v := range r.Versions {
		serial := strconv.FormatUint(v.Serial, 10)
		if v.Forked {
			serial += " (forked)"
		}
		if v.Current {
			serial += " (current)"
		}
		rows = append(rows, []string{evidence.Clock(v.Time), serial, strconv.Itoa(v.Objects), v.Source})
	}
	return rows
}

var breaks = strings.NewReplacer("\n", " ", "\t", " ")

// oneLine is [plain.Line], but keeps runs of spaces, which matter in a key.
func oneLine(text string) string { return breaks.Replace(plain.Text(text)) }

type textPage struct{ strings.Builder }

func (p *textPage) heading(text string) {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
	fmt.Fprintln(p, oneLine(text))
}

func (p *textPage) list(items []string) {
	for _, item := range items {
		fmt.Fprintln(p, "  "+oneLine(item))
	}
}

func (p *textPage) table(rows [][]string) {
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, "  "+strings.TrimRight(joinCells(row, oneLine, "\t"), "\t"))
	}
	_ = w.Flush() // a builder cannot fail
}

type markdownPage struct{ strings.Builder }

var markup = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "$", `\$`, "<", "&lt;", "&", "&amp;",
)

func markdownText(text string) string { return markup.Replace(oneLine(text)) }

func (p *markdownPage) heading(text string) {
	level := "# "
	if p.Len() > 0 {
		level = "\n## "
	}
	fmt.Fprint(p, level, markdownText(text), "\n\n")
}

func (p *markdownPage) list(items []string) {
	for _, item := range items {
		fmt.Fprintln(p, "-", markdownText(item))
	}
}

func (p *markdownPage) table(rows [][]string) {
	for i, row := range rows {
		fmt.Fprintln(p, "|", joinCells(row, markdownText, " | "), "|")
		if i == 0 {
			fmt.Fprintln(p, strings.Repeat("|---", len(row))+"|")
		}
	}
}

func joinCells(row []string, clean func(string) string, separator string) string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = clean(cell)
	}
	return strings.Join(cells, separator)
}
