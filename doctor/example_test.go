package doctor_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tfsafe/tfsafe/doctor"
)

func ExampleCheck() {
	dir, err := os.MkdirTemp("", "inherited")
	if err == nil {
		err = os.CopyFS(dir, os.DirFS("testdata/inherited"))
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	report, err := doctor.Check(context.Background(), dir, &doctor.Options{Binary: "./no-binary-needed"})
	if err != nil {
		log.Print(err)
	}
	for _, finding := range report.Findings {
		if finding.Severity == doctor.Error {
			fmt.Println(finding)
		}
	}
	// Output:
	// deploy.sh:3: error: -lock=false turns state locking off [lock_flag]
	// main.tf:2: error: the s3 backend does not lock: Terraform's lock calls succeed and do nothing [locking]
}
