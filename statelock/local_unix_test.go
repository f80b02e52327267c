//go:build unix

package statelock_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestLocalTrustsTheKernelOverTheRecord(t *testing.T) {
	const record = ".terraform.tfstate.lock.info"
	stack := testlab.NewStack(t, testlab.Gated("slow"))
	b, err := statelock.ReadBackend(stack.Dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	inspector := open(t, b)
	apply := stack.Start("apply", "-auto-approve")
	stack.AwaitStarted("slow")

	if err := os.Remove(stack.Path(record)); err != nil {
		t.Fatal(err)
	}
	if lock, err := inspector.Inspect(t.Context()); err != nil || lock == nil || lock.ID != fmt.Sprint("pid-", apply.Cmd.Process.Pid) {
		t.Errorf("with a holder and no record, Inspect = %+v, %v", lock, err)
	}
	apply.Kill()
	stack.Write(record, holderRecord)
	if lock, err := inspector.Inspect(t.Context()); lock != nil || err != nil {
		t.Errorf("with a record and no holder, Inspect = %+v, %v", lock, err)
	}
}
