package merge_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/recovery/internal/merge"
)

const resources = 10_000

// largeState has 30 attributes to a resource. Its writer updates one resource in 20, and adds 100.
func largeState(writer int) []byte {
	var doc bytes.Buffer
	doc.WriteString(`{"version": 4, "serial": 1, "lineage": "l", "resources": [`)
	for i := range resources + min(writer, 1)*100 {
		name, value := fmt.Sprint("r", i), "as it was"
		if i >= resources {
			name += fmt.Sprint("_", writer)
		} else if writer > 0 && i%20 == writer {
			value = "updated"
		}
		if i > 0 {
			doc.WriteByte(',')
		}
		fmt.Fprintf(&doc, `{"module": "module.fleet[%d]", "mode": "managed", "type": "t", "name": %q, "provider": "p", `+
			`"instances": [{"attributes": {"id": %[2]q`, i%10, name)
		for n := range 30 {
			fmt.Fprintf(&doc, ",\n%s\"attribute_%d\": %q", strings.Repeat(" ", 12), n, value)
		}
		fmt.Fprintf(&doc, `}, "dependencies": ["module.fleet.t.r%d"]}]}`, i%resources/20*20)
	}
	doc.WriteString("]}")
	return doc.Bytes()
}

// BenchmarkMerge reads three states of 10,000 resources, merges them, and writes
// the result. MB-from-OS is the most that the process has held, inputs included.
func BenchmarkMerge(b *testing.B) {
	documents := [][]byte{largeState(0), largeState(1), largeState(2)}
	for b.Loop() {
		runtime.GC() // or the last round would count too
		var files [3]tfstate.File
		for i, document := range documents {
			var err error
			if files[i], err = tfstate.Parse(document); err != nil {
				b.Fatal(err)
			}
		}
		result := merge.Merge(merge.Fork{Bases: files[:1], Current: files[1], Lost: files[2]}, nil)
		if _, err := result.State.Encode(); err != nil || len(result.Conflicts) > 0 || len(tfstate.Differences(result.State, files[0])) != 1200 {
			b.Fatal(err, result.Conflicts)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "MB-from-OS")
	b.ReportMetric(float64(len(documents[0]))/1e6, "MB/state")
}
