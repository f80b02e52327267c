package main

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

func (p *project) explain(log io.Reader, flags ...string) *invocation {
	cmd := p.prepare("tfsafe", append([]string{"explain", "-"}, flags...)...)
	cmd.Stdin = log
	return p.launch(cmd)
}

// failedPlan returns the coloured log of a bare plan.
func (p *project) failedPlan() string {
	plan := p.Start("plan")
	plan.Wait(p.t)
	return plan.Output()
}

func TestExplainReadsARealLogHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.Init()
	const id = "9db590f1-b6fe-c5f2-2678-8804f089deba"
	p.backend.SetLock([]byte(`{"ID": "` + id + `", "Operation": "OperationTypeApply", "Who": "ci@runner-7"}`))
	log := p.failedPlan()
	// Over http, older releases describe the caller instead.
	var who string
	if strings.Contains(log, "ci@runner-7") {
		who = "ci@runner-7"
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{
		"as printed":      log,
		"on Windows":      strings.ReplaceAll(log, "\n", "\r\n"),
		"by PowerShell":   utf16,
		"with timestamps": strings.ReplaceAll("\n"+log, "\n", "\n2030-01-01T12:00:00.1234567Z "),
		"quoted in chat":  "is this stuck?\n" + strings.ReplaceAll("\n"+log, "\n", "\n> "),
	} {
		p.Write("job.log", saved)
		var got struct {
			Kind string
			Lock struct{ ID, Who string }
		}
		p.tfsafe("explain", "job.log", "--json").exits(0).decode(&got)
		if got.Kind != "contention" || got.Lock.ID != id || got.Lock.Who != who {
			t.Errorf("%s: got %+v from:\n%s", name, got, saved)
		}
	}
	p.explain(strings.NewReader(log), "--dir", "envs/prod").exits(0).says("CONTENTION: ", "Lock     "+id, "Next: tfsafe status --dir envs/prod\n")

	p.backend.Refuse("LOCK", http.StatusForbidden)
	denied := p.failedPlan()
	p.explain(strings.NewReader(denied)).exits(0).says("PERMISSION: ").omits("tfsafe unlock")
	p.explain(strings.NewReader(denied), "--json").exits(0).says(`"kind": "permission"`)
}

func TestExplainNoticesALostLock(t *testing.T) {
	t.Parallel()
	p := newProject(t, testlab.Gated("db"))
	apply := p.Init().Start("apply", "-auto-approve")
	p.AwaitStarted("db")
	p.backend.SetLock([]byte(`{"ID": "the-next-holder"}`))
	p.Release("db")
	apply.Wait(t)
	p.explain(strings.NewReader(apply.Output())).exits(0).says("LOCK LOST: ", "Next: tfsafe recover report --log FILE")
}

type endlessLog struct{}

func (endlessLog) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat("Still creating...\n", 1000)), nil
}

func TestExplainSaysWhatIsWrongWithItsInput(t *testing.T) {
	t.Parallel()
	p := newProject(t, "")
	p.explain(strings.NewReader("Apply complete!\n")).exits(0).says("holds no state lock error")
	p.explain(strings.NewReader(""), "--json").exits(0).says(`"kind": "other"`)
	p.explain(endlessLog{}).exits(1).says("over 32 MiB", "tail")
	p.tfsafe("explain", "missing.log", "--json").exits(1).says(`"exit_code":1`, "missing.log")
}
