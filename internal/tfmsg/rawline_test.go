package tfmsg

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tfsafe/tfsafe/internal/redact"
)

func TestALineIsRepeatedWithoutItsSecrets(t *testing.T) {
	r := redact.New([]string{"hunter2\"x", "terraform"})
	for name, c := range map[string]struct{ line, want string }{
		"untouched": {`{"type":"log","n":1e400,"@module":"terraform.ui"}` + "\r\n", `{"type":"log","n":1e400,"@module":"terraform.ui"}`},
		"masked": {
			`{"type":"log","hook":{"addr":"terraform_data.a[\"terraform\"]","output":["is hunter2\"x"]}}`,
			`{"hook":{"addr":"terraform_data.a[\"(redacted)\"]","output":["is (redacted)"]},"type":"log"}`,
		},
		"a dumped state": {`{"type":"log","state":{"resources":[]}}`, `{"type":"log"}`},
		"a snippet":      {`{"type":"diagnostic","diagnostic":{"snippet":{"code":"pw = 1"}}}`, `{"diagnostic":{},"type":"diagnostic"}`},
		"a snippet of the configuration": {
			`{"type":"diagnostic","diagnostic":{"range":{"filename":"a.tf"},"snippet":{"code":"a = terraform"}}}`,
			`{"diagnostic":{"range":{"filename":"a.tf"},"snippet":{"code":"a = (redacted)","highlight_end_offset":14,"highlight_start_offset":0}},` +
				`"type":"diagnostic"}`,
		},
		"outputs": {
			`{"type":"outputs","outputs":{"a":{"sensitive":true,"value":1},"type":{"sensitive":false,"value":{"type":"hunter2\"x"}},"c":{"value":3}}}`,
			`{"outputs":{"a":{"sensitive":true},"c":{"value":3},"type":{"sensitive":true}},"type":"outputs"}`,
		},
		"cut short": {`{"type":"log","state":{"resources":[`, ""},
		"not JSON":  {"Plugin crashed", ""},
	} {
		if m := Parse([]byte(c.line), r); string(m.Line()) != c.want {
			t.Errorf("%s: got %s", name, m.Line())
		}
	}
}

func TestALineThatIsNotDecodedAgainHadNothingToMask(t *testing.T) {
	r := redact.New([]string{"hunter2", `quo"ted`, "correct horse battery", "a<b>c&d", redact.Declared("1234"), redact.Between("key=", "k", "")})
	pieces := rapid.SampledFrom([]string{
		"hunter2", "hunt", "er2", "quo", `"`, "ted", "correct", "horse battery", "a<b>c&d", "1234", "key=", "k", " ", "\n", `\`, `a.b["`, `"]`, "é",
	})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 4), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		line, err := json.Marshal(map[string]any{
			"type": "apply_start", "@message": text.Draw(t, "message"), "hook": map[string]string{"addr": text.Draw(t, "address")},
		})
		m := Parse(line, r)
		if got, want := m.Line(), maskLine(line, r); !bytes.Equal(got, want) || err != nil {
			t.Fatalf("got %s, want %s (%v)", got, want, err)
		}
	})
}
