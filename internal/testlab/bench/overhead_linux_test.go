package bench

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
)

const randomAndSleep = `
resource "random_id" "r" {
  count       = 20
  byte_length = 8
}
resource "time_sleep" "r" {
  count           = 10
  create_duration = "1s"
}`

const awsParameters = `
provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {
    ssm = "URL"
    sts = "URL"
    iam = "URL"
  }
}
resource "aws_ssm_parameter" "r" {
  count = 10
  name  = "p${count.index}"
  type  = "String"
  value = "v"
}`

// BenchmarkOverhead plans and creates the same resources bare, and through each tool.
func BenchmarkOverhead(b *testing.B) {
	program := buildProgram(b)
	tfsafe := func(name string, flags ...string) way {
		return way{name, func(b *testing.B, stack *testlab.Stack) { succeed(b, runCommand(program, stack, flags...)) }}
	}
	byDefault := tfsafe("tfsafe")
	unsaved := tfsafe("tfsafe-unsaved", "--save-state", "terraform")

	b.Run("http", func(b *testing.B) {
		backend := func(string) string { return testlab.HTTPBackend(b).Block() }
		workload{backend: backend, config: resources(100), creates: 100, rounds: 31}.compare(b,
			tfsafe("tfsafe", "--store", b.TempDir()), tfsafe("tfsafe-summary", "--store", b.TempDir(), "--summary"), bareWithShow, terraformExec, terragrunt(b))
	})
	b.Run("s3-instant", func(b *testing.B) {
		workload{backend: s3Backend(awslab.Start(b)), config: resources(100), creates: 100, rounds: 7}.compare(b, byDefault, unsaved)
	})
	b.Run("s3-providers", func(b *testing.B) {
		config := useProviders(b, "random", "time") + randomAndSleep
		workload{backend: s3Backend(awslab.Start(b)), config: config, creates: 30, rounds: 15}.compare(b,
			byDefault, unsaved, bareWithShow, terraformExec, terragrunt(b))
	})
	b.Run("s3-aws", func(b *testing.B) {
		account := awslab.Start(b)
		config := useProviders(b, "aws") + strings.ReplaceAll(awsParameters, "URL", account.URL)
		workload{backend: s3Backend(account), config: config, creates: 10, rounds: 3}.compare(b, byDefault, tfsafe("tfsafe-summary", "--summary"))
	})
}

func s3Backend(account *awslab.Account) func(key string) string {
	return func(key string) string {
		return testlab.S3Block(account.URL, awslab.Bucket, key, "use_lockfile = true")
	}
}

func useProviders(b *testing.B, names ...string) (block string) {
	block, env := testlab.Mirrored(b, names...)
	for name, value := range env {
		b.Setenv(name, value)
	}
	return block
}

// A way plans and applies a stack.
type way struct {
	name string
	run  func(*testing.B, *testlab.Stack)
}

var bare = way{"bare", func(_ *testing.B, stack *testlab.Stack) {
	stack.Terraform("plan", "-out=saved.tfplan")
	stack.Terraform("apply", "saved.tfplan")
}}

// bareWithShow is the least that it takes to have both a plan's messages and its diff before the apply.
var bareWithShow = way{"bare-with-show", func(_ *testing.B, stack *testlab.Stack) {
	stack.Terraform("plan", "-json", "-out=saved.tfplan")
	stack.Terraform("show", "saved.tfplan")
	stack.Terraform("apply", "-json", "saved.tfplan")
}}

var terraformExec = way{"tfexec", func(b *testing.B, stack *testlab.Stack) {
	tf, err := tfexec.NewTerraform(stack.Dir, stack.Binary)
	must(b, err)
	_, err = tf.PlanJSON(b.Context(), io.Discard, tfexec.Out("saved.tfplan"))
	must(b, err)
	must(b, tf.ApplyJSON(b.Context(), io.Discard, tfexec.DirOrPlan("saved.tfplan")))
}}

func terragrunt(b *testing.B) way {
	program := testlab.Tool(b, "terragrunt")
	home := b.TempDir()
	return way{"terragrunt", func(b *testing.B, stack *testlab.Stack) {
		stack.Write("terragrunt.hcl", "")
		for _, args := range [][]string{{"plan", "-out=" + stack.Path("saved.tfplan")}, {"apply", stack.Path("saved.tfplan")}} {
			cmd := exec.Command(program, args...)
			cmd.Dir = stack.Dir
			cmd.Env = append(os.Environ(), "HOME="+home, "TG_TF_PATH="+stack.Binary, "TG_NON_INTERACTIVE=true", "TG_NO_AUTO_PROVIDER_CACHE_DIR=true",
				"TG_TELEMETRY_TRACE_EXPORTER=none", "TG_TELEMETRY_METRIC_EXPORTER=none")
			succeed(b, cmd)
		}
	}}
}

type workload struct {
	backend         func(key string) string
	config          string
	creates, rounds int
}

// compare runs every way in each round, in rotating order, so that the ratios cancel the machine's drift.
// Each way has its own state. A first round is not counted, so those have all been applied before.
func (w workload) compare(b *testing.B, others ...way) {
	ways := append([]way{bare}, others...)
	stacks := make([]*testlab.Stack, len(ways))
	for i, way := range ways {
		stacks[i] = testlab.NewStack(b, w.backend(way.name)+w.config).Init()
		w.time(b, way, stacks[i])
	}
	var bareTimes []float64
	ratios := make([][]float64, len(ways))
	for round := range w.rounds {
		took := make([]float64, len(ways))
		for turn := range ways {
			i := (round + turn) % len(ways)
			took[i] = w.time(b, ways[i], stacks[i]).Seconds()
		}
		bareTimes = append(bareTimes, took[0])
		for i := range ways {
			ratios[i] = append(ratios[i], took[i]/took[0])
		}
	}
	report(b, 1000*percentile(bareTimes, 50), "bare-ms")
	for i := 1; i < len(ways); i++ {
		report(b, percentile(ratios[i], 50), ways[i].name+"/bare")
	}
}

// time leaves the state empty again.
func (w workload) time(b *testing.B, way way, stack *testlab.Stack) time.Duration {
	began := time.Now()
	way.run(b, stack)
	took := time.Since(began)
	if out := stack.Terraform("destroy", "-auto-approve", "-refresh=false", "-no-color"); !strings.Contains(out, fmt.Sprintf(" %d destroyed", w.creates)) {
		b.Fatalf("%s did not create %d resources:\n%s", way.name, w.creates, out)
	}
	return took
}

func succeed(b *testing.B, cmd *exec.Cmd) {
	if p := testlab.Start(b, cmd); p.Wait(b) != 0 {
		b.Fatal(p.Output())
	}
}
