package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// BenchmarkPassThrough runs `output -json` bare and through the drop-in, in
// pairs whose order alternates. The differences cancel the machine's drift.
func BenchmarkPassThrough(b *testing.B) {
	const pairs = 51
	stack := testlab.NewStack(b, `output "answer" { value = 42 }`)
	stack.Terraform("apply", "-auto-approve")
	dropIn := filepath.Join(b.TempDir(), filepath.Base(stack.Binary))
	must(b, os.Symlink(buildProgram(b), dropIn))
	env := append(os.Environ(), "PATH="+filepath.Dir(dropIn)+":"+filepath.Dir(stack.Binary))
	want := stack.Terraform("output", "-json")

	programs := []string{stack.Binary, dropIn}
	var bare, extra, extraCPU []float64
	for pair := range pairs {
		var wall, cpu [2]float64
		for i := range programs {
			which := (pair + i) % len(programs)
			cmd := exec.Command(programs[which], "output", "-json")
			cmd.Dir, cmd.Env = stack.Dir, env
			began := time.Now()
			got, err := cmd.CombinedOutput()
			wall[which] = time.Since(began).Seconds()
			if err != nil || string(got) != want {
				b.Fatalf("%v: %s", err, got)
			}
			cpu[which] = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		}
		bare, extra, extraCPU = append(bare, wall[0]), append(extra, wall[1]-wall[0]), append(extraCPU, cpu[1]-cpu[0])
	}
	report(b, 1000*percentile(bare, 50), "bare-ms")
	report(b, 1000*percentile(extra, 50), "extra-ms")
	report(b, 1000*percentile(extraCPU, 50), "extra-cpu-ms")
}
