package testlab

import "testing"

// StandIns are things that people put in front of the binary, as the bodies of
// scripts for [StandIn]. All but Garbling must work as the binary does.
var StandIns = map[string]string{
	// hashicorp/setup-terraform installs such a wrapper by default.
	"hides exit code 2":                 `"$REAL" "$@" || { code=$?; test $code -eq 2 || exit $code; }`,
	"hides every exit code":             `"$REAL" "$@" | tee /dev/null`,
	"moves it to another process group": `timeout 1h "$REAL" "$@" && true`,
	"clears the environment": `env -i PATH="$PATH" CHECKPOINT_DISABLE=1 TF_CLI_CONFIG_FILE="$TF_CLI_CONFIG_FILE" ` +
		`HTTP_PROXY="$HTTP_PROXY" HTTPS_PROXY="$HTTPS_PROXY" ` +
		`AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_EC2_METADATA_DISABLED=true "$REAL" "$@" && true`,
	// The helper ends with the test, when the script is removed.
	"leaves a tunnel open": `(while test -e "$0"; do sleep 1; done) &
exec "$REAL" "$@"`,
}

// Garbling is a wrapper that puts a label before each line of a plan or an apply.
const Garbling = `if test "$1" != plan -a "$1" != apply; then exec "$REAL" "$@"; fi
output=$("$REAL" "$@"); code=$?
printf '%s\n' "$output" | sed 's/^/infra | /'
exit $code`

// StandIn writes a script that poses as the binary under test. In body, $REAL is the real one.
func StandIn(t testing.TB, body string) string {
	t.Helper()
	return Script(t, "REAL='"+Binary(t)+"'\n"+body)
}

// Blocking returns a resource of the local provider, local_file.NAME, whose
// provider stays in mid-create until the FIFO of that name is read.
func Blocking(name string) string {
	return `
resource "local_file" "` + name + `" {
  filename = "` + name + `"
  content  = "text"
}
`
}
