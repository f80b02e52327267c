package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/awslab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
)

var vanishings = flag.Int("vanishings", 0, "have TestRunnersThatVanish kill this many runners, at random moments")

// vanishingStack takes about five seconds, of which real objects take one and a half.
const vanishingStack = `
variable "settle" { default = "3500ms" }
resource "random_password" "db" { length = 24 }
resource "lab_object" "network" {
  name        = "network"
  delay_after = "300ms"
}
resource "lab_object" "subnet" {
  count        = 3
  name         = "subnet-${count.index}"
  delay_before = "${count.index * 100}ms"
  depends_on   = [lab_object.network]
}
resource "lab_object" "db" {
  name        = "db"
  password    = random_password.db.result
  delay_after = "600ms"
  depends_on  = [lab_object.subnet]
}
resource "time_sleep" "settle" {
  create_duration = var.settle
  depends_on      = [lab_object.db]
}
resource "random_id" "release" {
  byte_length = 4
  depends_on  = [time_sleep.settle]
}
`

const realObjects = 5

// A vanishing is one runner that is killed whole.
type vanishing struct {
	*pipeline
	account *awslab.Account
	key     string
	env     map[string]string
}

func TestRunnersThatVanish(t *testing.T) {
	testlab.Slow(t, "it waits out a lost job's heartbeat")
	t.Parallel()
	account := awslab.Start(t)
	var mu sync.Mutex
	tally := map[string]int{}
	t.Cleanup(func() {
		for _, end := range slices.Sorted(maps.Keys(tally)) {
			t.Logf("%4d %s", tally[end], end)
		}
	})
	for seed := range cmp.Or(*vanishings, 2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			lock := []string{"use_lockfile = true", `dynamodb_table = "` + awslab.Table + `"`}[seed%2]
			providers, env := testlab.ObjectProvider(t, "random", "time")
			block := func(key string) string {
				return testlab.S3Block(account.URL, awslab.Bucket, key, lock) + providers + vanishingStack
			}
			v := vanishing{account: account, key: fmt.Sprint(seed, "/terraform.tfstate"), env: env}
			v.pipeline = newPipeline(t, backendlab.Server{Block: block}, v.key)
			end := v.play(momentOf(seed))
			mu.Lock()
			defer mu.Unlock()
			tally[end]++
		})
	}
}

// A moment is a time after a job prints something.
type moment struct {
	printed string
	after   time.Duration
	// inSleep keeps the job in its sleep, and the kill waits until the store shows that.
	inSleep bool
	// nextFlags are for the job that follows.
	nextFlags []string
}

// momentOf is random only for a measurement, since a busy machine can take over a second to save.
// Terraform saves a resource before it starts on those that depend on it.
func momentOf(seed int) moment {
	if *vanishings == 0 {
		return moment{printed: "time_sleep.settle: Creating", after: time.Second, inSleep: true}
	}
	after := time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).Int64N(int64(5 * time.Second)))
	return moment{printed: `"type":"resource_started"`, after: after, nextFlags: []string{"--lock-timeout", "30s"}}
}

// play kills a runner, lets the next job run, and says how that ended.
func (v vanishing) play(at moment) string {
	t := v.t
	instance := testlab.RunInstance(t, v.account.URL, "us-east-1")
	lost := v.machine()
	lost.setEnv(v.env)
	lost.setEnv(instance.Env())
	if at.inSleep {
		lost.Env = append(lost.Env, "TF_VAR_settle=1h")
	}
	job := lost.run("--json", "--summary").says(at.printed)
	time.Sleep(at.after)
	if at.inSleep {
		onCall := v.machine()
		testlab.Eventually(t, "the run to record its work", func() bool { return onCall.status().showsWorkOn("time_sleep.settle") })
	}
	killed := time.Now()
	job.Kill()
	instance.Terminate()

	saved := v.state()
	var longDone int
	for address, done := range finished(job.stdout.String()) {
		if killed.Sub(done) < time.Second {
			continue
		}
		if saved[address] == nil {
			t.Errorf("%s finished %s before the kill, and is not in state", address, killed.Sub(done))
		}
		if strings.HasPrefix(address, "lab_object.") {
			longDone++
		}
	}

	next := v.machine()
	next.setEnv(v.env)
	next.setEnv(map[string]string{"AWS_ENDPOINT_URL_EC2": v.account.URL})
	rerun := next.run(append([]string{"--reclaim", "--probe-ec2", "--summary"}, at.nextFlags...)...)
	code := rerun.Wait(t)
	v.checkObjects(saved, code == 0)

	moment := "while real objects were being made"
	if longDone == realObjects {
		moment = "a second or more after the last real object"
		if code != 0 {
			t.Errorf("killed %s, yet the next job exited %d:\n%s", moment, code, rerun.output())
		}
	}
	end := map[int]string{0: "finished", 3: "could not tie the lock to the run", 5: "stopped for a person"}[code]
	if end == "" {
		t.Errorf("the next job exited %d:\n%s", code, rerun.output())
	}
	return "killed " + moment + ": the next job " + cmp.Or(end, "failed")
}

// checkObjects checks that nothing was built twice, and that no secret has changed.
func (v vanishing) checkObjects(atKill map[string]*attributes, isComplete bool) {
	now, objects := v.state(), testlab.Objects(v.t, v.env)
	for name, ids := range objects {
		if len(ids) > 1 {
			v.t.Errorf("%s was built twice: %v", name, ids)
		}
	}
	for address, was := range atKill {
		if is := now[address]; is == nil || *is != *was {
			v.t.Errorf("%s was %+v at the kill, and is %+v", address, was, is)
		}
	}
	if !isComplete {
		return
	}
	db := now["lab_object.db"]
	if len(objects) != realObjects || db == nil || db.ID != objects["db"][0] || db.Password == "" || db.Password != now["random_password.db"].Result {
		v.t.Errorf("the job succeeded with the objects %v, and the database %+v", objects, db)
	}
}

// finished returns when each resource was done, by a job's JSON lines.
func finished(output string) map[string]time.Time {
	done := map[string]time.Time{}
	for line := range strings.Lines(output) {
		var event struct {
			Type, Address string
			Time          time.Time
		}
		if json.Unmarshal([]byte(line), &event) == nil && event.Type == "resource_done" {
			done[event.Address] = event.Time
		}
	}
	return done
}

type attributes struct{ ID, Password, Result string }

// state reads the bucket itself, since Terraform would refuse a state whose digest is torn.
func (v vanishing) state() map[string]*attributes {
	object, err := v.account.S3.GetObject(v.t.Context(), &s3.GetObjectInput{Bucket: new(awslab.Bucket), Key: &v.key})
	if err != nil {
		return nil // it has yet to be saved
	}
	defer object.Body.Close()
	var document struct {
		Resources []struct {
			Type, Name string
			Instances  []struct {
				Index      *int `json:"index_key"`
				Attributes *attributes
			}
		}
	}
	data, err := io.ReadAll(object.Body)
	if err := cmp.Or(err, json.Unmarshal(data, &document)); err != nil {
		v.t.Fatal(err)
	}
	found := map[string]*attributes{}
	for _, r := range document.Resources {
		for _, instance := range r.Instances {
			address := r.Type + "." + r.Name
			if instance.Index != nil {
				address += fmt.Sprintf("[%d]", *instance.Index)
			}
			found[address] = instance.Attributes
		}
	}
	return found
}
