//go:build unix

package recovery_test

import (
	"testing"

	"github.com/tfsafe/tfsafe/recovery"
)

func TestCommandVerifier(t *testing.T) {
	query := recovery.Query{Address: `t.a["$(exit 1)"]`, Type: "t", ID: "; exit 1", Others: []string{"2"}}
	ask := func(script string) (recovery.Finding, error) {
		return recovery.CommandVerifier("sh", "-c", script).Check(t.Context(), query)
	}
	const input = `{"address":"t.a[\"$(exit 1)\"]","type":"t","id":"; exit 1","others":["2"]}`
	finding := must(ask(`[ "$(cat)" = '` + input + `' ] && printf '{"exists": "present", "id": "1", "detail": "seen"}\r\n'`))(t)
	expect(t, "the finding", finding, recovery.Finding{Exists: recovery.Present, ID: "1", Detail: "seen"})

	for _, broken := range []string{`echo '{"exists": "absent"}'; exit 1`, `true`, `echo absent`, `echo '{"exists": false}'`, `echo '{}'`} {
		if finding, err := ask(broken); err == nil || finding.Exists == recovery.Absent {
			t.Errorf("%s gave %+v, with error %v", broken, finding, err)
		}
	}
}
