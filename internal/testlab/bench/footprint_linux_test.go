package bench

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// measure runs cmd, and reports its own processor time and peak memory, without Terraform's.
func measure(b *testing.B, cmd *exec.Cmd) {
	began := time.Now()
	p := testlab.Start(b, cmd)
	own, err := process.NewProcess(int32(cmd.Process.Pid))
	must(b, err)
	var cpu float64
	var peakKB int
	for !p.Exited() {
		if times, err := own.Times(); err == nil {
			cpu = times.User + times.System
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", own.Pid)) // it may have just ended
		if _, rest, found := bytes.Cut(status, []byte("VmHWM:")); found {
			_, _ = fmt.Sscan(string(rest), &peakKB)
		}
		time.Sleep(5 * time.Millisecond)
	}
	if p.Wait(b) != 0 || peakKB == 0 {
		b.Fatalf("%.2000s", p.Output())
	}
	report(b, time.Since(began).Seconds(), "wall-s")
	report(b, cpu, "own-cpu-s")
	report(b, float64(peakKB)*1024/1e6, "own-peak-MB")
}

func BenchmarkScale(b *testing.B) {
	tfsafe := buildCommand(b)
	for _, n := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			stack, _ := newStack(b, resources(n))
			measure(b, tfsafe(stack))
		})
	}
}

// flood adds 1 GB of provisioner output, in Terraform's format, after the first line of the
// real apply. Terraform itself relays only about 1 MB a second, which would strain nothing.
const flood = `case "$*" in *rehearsal*|[!a]*) exec %[1]s "$@";; esac
%[1]s "$@" | {
  read -r version && printf '%%s\n' "$version"
  text=$(printf %%04000d 0)
  hook='{"resource":{"addr":"terraform_data.r[0]"},"provisioner":"local-exec","output":"'$text'"}'
  yes '{"@level":"info","@message":"'$text'","hook":'$hook',"type":"provision_progress"}' | head -n 250000
  cat
}
touch flooded`

// BenchmarkGigabyte passes a flood to a reader that keeps up, and to one that
// reads nothing until the flood is over.
func BenchmarkGigabyte(b *testing.B) {
	tfsafe := buildCommand(b)
	for _, reader := range []string{"prompt", "stalled"} {
		b.Run(reader, func(b *testing.B) {
			stack, _ := newStack(b, resources(1))
			stack.Binary = testlab.Script(b, fmt.Sprintf(flood, stack.Binary))
			output, input := io.Pipe()
			passed := make(chan int64)
			go func() {
				for reader == "stalled" && !stack.Has("flooded") && b.Context().Err() == nil {
					time.Sleep(100 * time.Millisecond)
				}
				n, _ := io.Copy(io.Discard, output) // the count tells
				passed <- n
			}()
			cmd := tfsafe(stack)
			cmd.Stdout = input
			measure(b, cmd)
			must(b, input.Close())
			if n := <-passed; n < 1e9 {
				b.Fatalf("only %d bytes arrived", n)
			}
		})
	}
}
