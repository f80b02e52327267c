package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// forkedState is laid out as Terraform does it, in about 2,000 bytes an object. Writer 0 made the base.
// Any other updates one object in 20, and adds 100.
func forkedState(objects, writer int) []byte {
	var doc bytes.Buffer
	fmt.Fprintf(&doc, `{"version":4,"terraform_version":"1.5.0","serial":%d,"lineage":"l","resources":[`, 1+min(writer, 1))
	for i := range objects + min(writer, 1)*100 {
		name, value := fmt.Sprint("r", i), "as it was"
		if i >= objects {
			name += fmt.Sprint("_", writer)
		} else if writer > 0 && i%20 == writer {
			value = "updated"
		}
		if i > 0 {
			doc.WriteByte(',')
		}
		fmt.Fprintf(&doc, `{"mode":"managed","type":"terraform_data","name":%q,"provider":"provider[\"terraform.io/builtin/terraform\"]",`+
			`"instances":[{"schema_version":0,"attributes":{"id":%[1]q`, name)
		for n := range 30 {
			fmt.Fprintf(&doc, `,"attribute_%02d":"%-22s"`, n, fmt.Sprint(name, " ", value))
		}
		doc.WriteString(`},"sensitive_attributes":[],"identity_schema_version":0}]}`)
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, append(doc.Bytes(), "]}"...), "", "  ") // the merge would refuse it
	return indented.Bytes()
}

// BenchmarkMerge runs `tfsafe recover merge` after an apply that could not save its state, which
// another writer has since changed. The store has the base and the unsaved version.
func BenchmarkMerge(b *testing.B) {
	tfsafe := buildProgram(b)
	for _, megabytes := range []int{5, 50} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			objects := megabytes * 500
			stack, backend := newStack(b, "")
			backend.SetState(forkedState(objects, 1))
			records := newStore(b)
			declared, err := statelock.ReadBackend(stack.Dir, nil)
			must(b, err)
			book := ledger.Of(records, declared)
			run := ledger.Attempt{
				Run: liveness.Run{ID: record.NewID(), Started: time.Now()}, Operation: statelock.OperationApply,
				Base: &ledger.Revision{Lineage: "l", Serial: 1}, MayHaveUnsavedWork: true, Finished: time.Now(),
			}
			_, err = book.SaveAttempt(b.Context(), run, store.Absent)
			must(b, err)
			must(b, book.WriteJournal(b.Context(), run.ID, 0, []ledger.Entry{}))
			for _, writer := range []int{0, 2} {
				_, err := book.SaveSnapshot(b.Context(), ledger.Snapshot{RunID: run.ID, Errored: writer > 0, Data: forkedState(objects, writer)})
				must(b, err)
			}

			measure(b, exec.Command(tfsafe, "recover", "merge", "--dir", stack.Dir, "--binary", stack.Binary, "--store", records.Path()))
			merged, err := tfstate.Parse(backend.State())
			must(b, err)
			if updated := strings.Count(string(backend.State()), " updated"); len(merged.Entries) != objects+200 || updated != objects/10*30 {
				b.Fatalf("the state has %d objects, and %d updated attributes", len(merged.Entries), updated)
			}
			report(b, float64(len(forkedState(objects, 0)))/1e6, "state-MB")
		})
	}
}
