package safeapply

import (
	"bytes"
	"context"
	"os"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// A differ shows the diff of a plan that a run makes. That takes a command of its own, which
// can start once the plan is saved, while Terraform is still listing changes and unlocking.
type differ struct {
	tf    *tfcli.CLI
	dir   *planDir
	style tfcli.DiffStyle
	// print is nil if nobody wants the diff.
	print func(diff string)
	// always is true for the drop-in, since Terraform also shows a plan that is empty or that failed.
	always bool

	// plan is what is being rendered. text and err are set once done is closed.
	plan []byte
	text string
	err  error
	done chan struct{}
	stop func()
}

func (rn *run) newDiffer() *differ {
	d := &differ{tf: rn.session.Terraform, dir: &rn.plans, stop: func() {}}
	dropIn := bridge.To(rn.runner).DropIn
	out := rn.out
	switch {
	case dropIn != nil && dropIn.Diff != nil:
		d.style = dropIn.Style
		d.print = dropIn.Diff
		d.always = true
	case !rn.runner.opts.ShowDiff:
	case out.layout != nil:
		d.style = out.layout.style
		d.print = func(diff string) {
			out.withLayout(func(l *layout) { l.Diff(diff) })
			out.sendUnprinted(diffEvent(plain.Text(diff)))
		}
	default:
		d.print = func(diff string) { out.send(diffEvent(diff)) }
	}
	return d
}

func diffEvent(diff string) Event {
	return Event{Type: EventDiff, Time: time.Now(), Message: strings.TrimRight(diff, "\n")}
}

// startEarly begins on the file of a plan that has yet to end. A wrapper may not bear being run twice at once.
func (d *differ) startEarly(ctx context.Context, file string) {
	if d.print == nil || !d.tf.IsDirect() {
		return
	}
	if plan, _ := os.ReadFile(file); len(plan) > 0 {
		d.start(ctx, plan)
	}
}

func (d *differ) start(ctx context.Context, plan []byte) {
	d.stop()
	d.plan = plan
	d.done = make(chan struct{})
	d.stop = background.Start(ctx, func(ctx context.Context) {
		defer close(d.done)
		d.text, d.err = withPlanFile(d.dir, plan, func(file string) (string, error) { return d.tf.Diff(ctx, file, d.style) })
	})
}

// show prints the diff of exactly these bytes.
func (d *differ) show(ctx context.Context, plan []byte, hasChanges bool) error {
	if d.print == nil || !hasChanges && !d.always {
		return nil
	}
	if !bytes.Equal(d.plan, plan) {
		d.start(ctx, plan)
	}
	<-d.done
	if d.err == nil || d.always {
		d.print(d.text)
	}
	return d.err
}

// close ends a command whose diff turned out not to be needed.
func (d *differ) close() { d.stop() }
