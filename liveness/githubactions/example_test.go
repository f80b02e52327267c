package githubactions_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/google/go-github/v75/github"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/githubactions"
)

func ExampleNew() {
	probe, err := githubactions.New(github.NewClient(nil).WithAuthToken(os.Getenv("GITHUB_TOKEN")), nil)
	if err != nil {
		log.Fatal(err)
	}

	var bare liveness.Holder // no run record, so there is no job to ask about
	e := liveness.Check(context.Background(), bare, []liveness.Probe{probe}, nil).Evidence[0]
	fmt.Printf("%s: %s\n", e.Verdict, e.Summary)
	// Output: unknown: no run record names a GitHub job; give the job's URL, or repositories to search for its runner
}
