// Package auto sets tfsafe up as its command line does.
//
// Package safeapply links no cloud SDK, so by itself it cannot read an S3 lock
// or keep records in a bucket. [Open] adds all of that: the store from its URL,
// the inspector for whatever backend the directory uses, and the probes.
//
//	runner, err := auto.Open(ctx, "envs/prod", &auto.Config{Store: "s3://acme-state/tfsafe"})
//	if err != nil {
//		return err
//	}
//	defer runner.Close()
//	result, err := runner.Run(ctx, nil)
//
// What the [Config] leaves unset comes from the TFSAFE_* variables, and then from
// each .tfsafe.hcl between the directory and the top of its repository. A program
// and a person at a terminal therefore find the same store and probes. See
// docs/cli.md.
package auto
