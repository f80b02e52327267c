package gitlabci_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/gitlabci"
)

func ExampleNew() {
	probe, err := gitlabci.New(http.DefaultClient, &gitlabci.Options{Server: "https://gitlab.example.com", Token: os.Getenv("GITLAB_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}

	var bare liveness.Holder // no run record, so there is no job to ask about
	e := liveness.Check(context.Background(), bare, []liveness.Probe{probe}, nil).Evidence[0]
	fmt.Printf("%s: %s\n", e.Verdict, e.Summary)
	// Output: unknown: no run record names a GitLab job; give the job's URL, or projects to search for its runner
}
