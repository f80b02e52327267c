package githubactions_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"golang.org/x/oauth2"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/githubactions"
)

func ExampleNewWithHTTPClient() {
	token := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: os.Getenv("GITHUB_TOKEN")})
	probe, err := githubactions.NewWithHTTPClient(oauth2.NewClient(context.Background(), token), "", nil)
	if err != nil {
		log.Fatal(err)
	}

	var bare liveness.Holder // no run record, so there is no job to ask about
	e := liveness.Check(context.Background(), bare, []liveness.Probe{probe}, nil).Evidence[0]
	fmt.Printf("%s: %s\n", e.Verdict, e.Summary)
	// Output: unknown: no run record names a GitHub job; give the job's URL, or repositories to search for its runner
}
