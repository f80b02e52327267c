package safeapply_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/safeapply/safeapplytest"
)

// check stands for a program's own handling of errors.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rootModule returns a directory that holds a configuration.
func rootModule(configuration string) string {
	dir, err := os.MkdirTemp("", "example-")
	check(err)
	check(os.WriteFile(filepath.Join(dir, "main.tf"), []byte(configuration), 0o600))
	return dir
}

func ExampleRunner_Show() {
	dir := rootModule(`resource "terraform_data" "db" { input = { user = "app", password = sensitive("hunter22") } }`)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	runner, err := safeapply.New(dir, nil)
	check(err)
	state, err := runner.Show(ctx, nil)
	check(err)
	fmt.Println("before the first apply:", state.Values)

	_, err = runner.Run(ctx, nil)
	check(err)
	for _, sensitive := range []bool{false, true} {
		state, err := runner.Show(ctx, &safeapply.ShowOptions{Sensitive: sensitive})
		check(err)
		db := state.Values.RootModule.Resources[0]
		fmt.Println(db.Address, db.AttributeValues["input"], db.AttributeValues["output"])
	}
	// Output:
	// before the first apply: <nil>
	// terraform_data.db map[password:<nil> user:app] map[password:<nil> user:app]
	// terraform_data.db map[password:hunter22 user:app] map[password:hunter22 user:app]
}

// A Go value needs no quoting, and a string is never taken for a template.
func ExampleOptions_varValues() {
	dir := rootModule(`
		variable "tags" { type = map(string) }
		variable "ports" { type = list(number) }
		output "summary" { value = "${var.tags.greeting} on ${var.ports[1]}" }`)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	runner, err := safeapply.New(dir, &safeapply.Options{VarValues: map[string]any{
		"tags":  map[string]string{"greeting": "Hello, ${name}"},
		"ports": []int{80, 443},
	}})
	check(err)
	plan, err := runner.Plan(ctx, nil)
	check(err)
	result, err := runner.Apply(ctx, plan)
	check(err)
	fmt.Printf("%s\n", result.Outputs["summary"])
	// Output: "Hello, ${name} on 443"
}

func ExampleOptions_logger() {
	tf := safeapplytest.New()
	defer tf.Close()
	// These differ from run to run.
	brief := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "time" || a.Key == "run_id" || a.Key == "state" || a.Key == "hold_id" {
			return slog.Attr{}
		}
		return a
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: brief}))
	runner, err := tf.NewRunner("", &safeapply.Options{Logger: logger, Actor: "sam", Labels: map[string]string{"tenant": "acme"}})
	check(err)
	_, err = runner.Run(context.Background(), nil) // which logs nothing above info
	check(err)
	_, err = runner.SetHold(context.Background(), safeapply.HoldRequest{By: "dana", Reason: "failover"})
	check(err)
	// Output:
	// level=WARN msg="Applies are on hold: failover (set by dana)." event=hold_placed actor=sam cause=manual labels.tenant=acme
}

func ExampleRunner_Audit() {
	tf := safeapplytest.New()
	defer tf.Close()
	ctx := context.Background()
	runner, err := tf.NewRunner("", &safeapply.Options{
		Actor: "sam",
		Approve: func(_ context.Context, plan *safeapply.Plan) error {
			plan.SetApprover("dana")
			return nil
		},
	})
	check(err)
	_, err = runner.Run(ctx, &safeapply.PlanOptions{Commit: "9fceb02d0ae598e95dc970b74767f19372d61af8"})
	check(err)

	trail, err := runner.Audit(ctx)
	check(err)
	for _, entry := range trail {
		if apply := entry.Apply; apply != nil {
			fmt.Printf("%.7s by %s, approved by %s: %s (%s)\n", apply.Commit, entry.By, apply.Approver, entry.Result, entry.Detail)
		}
	}
	// Output: 9fceb02 by sam, approved by dana: applied (1 to add, 0 to change, 0 to destroy)
}

// A real program calls safeapply.Supervise or auto.Supervise first in main.
func ExampleRunner_Start() {
	tf := safeapplytest.New()
	defer tf.Close()
	ctx := context.Background()
	runner, err := tf.NewRunner("", nil)
	check(err)
	plan, err := runner.Plan(ctx, nil)
	check(err)

	run, err := runner.Start(ctx, plan)
	check(err)
	// The apply now carries on even if this process dies. Keep run.ID() to find it again.
	result, err := run.Wait(ctx)
	check(err)
	fmt.Println(result.Outcome)
	// Output: applied
}

func ExampleRunner_Attach() {
	tf := safeapplytest.New()
	defer tf.Close()
	ctx := context.Background()
	before, err := tf.NewRunner("", nil)
	check(err)
	started, err := before.StartRun(ctx, nil)
	check(err)

	// After a restart, the ID is enough to read the run's events from the first.
	after, err := tf.NewRunner("", nil)
	check(err)
	run, err := after.Attach(ctx, started.ID())
	check(err)
	for event, err := range run.Events(ctx, 0) {
		check(err)
		if event.Type == safeapply.EventResourceDone {
			fmt.Println(event.Action, event.Address)
		}
	}
	// Output: create terraform_data.a
}

func ExampleRunner_Guard() {
	dir := rootModule(`resource "terraform_data" "old" {}`)
	defer os.RemoveAll(dir)
	ctx := context.Background()
	runner, err := safeapply.New(dir, nil)
	check(err)
	_, err = runner.Run(ctx, nil)
	check(err)

	request := safeapply.GuardRequest{What: "state mv terraform_data.old terraform_data.new", By: "dana"}
	result, err := runner.Guard(ctx, request, func(ctx context.Context, tf *tfexec.Terraform) error {
		return tf.StateMv(ctx, "terraform_data.old", "terraform_data.new")
	})
	check(err)
	fmt.Println(result.Outcome, "with a copy of the state:", result.StateCopy != "")
	// Output: applied with a copy of the state: true
}
