package testlab

import "flag"

// SeedProperties makes a package's rapid tests repeatable. Call it in TestMain. The command line, which is parsed later, wins.
func SeedProperties() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err) // the package does not import rapid
		}
	}
}
