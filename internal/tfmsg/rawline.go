package tfmsg

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/tfsafe/tfsafe/internal/redact"
)

// Line returns the message as Terraform printed it, without its newline, or nil
// if that was not a whole line of -json output. Known secrets are masked. A dumped state,
// a sensitive output's value and a snippet of anything but the configuration are left out.
func (m *Message) Line() []byte {
	if m.masked == nil {
		return nil
	}
	return m.masked()
}

var (
	// Readers branch on these, which come from Terraform or from source, even if a password matches one.
	vocabularyFields = []string{
		"@level", "@module", "@timestamp", "type", "action", "operation", "severity", "implied_provider", "resource_type", "resource_name",
	}
	addressFields = []string{"addr", "address", "module", "resource"}
)

// A lineMask edits one decoded line.
type lineMask struct {
	*redact.Redactor
	edited bool
}

func maskLine(line []byte, r *redact.Redactor) []byte {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return nil
	}
	m := lineMask{Redactor: r}
	m.drop(fields, "state")
	m.snippet(fields["diagnostic"])
	outputs, _ := fields["outputs"].(map[string]any)
	for _, output := range outputs {
		m.output(output)
	}
	for name, value := range fields {
		if name != "outputs" {
			fields[name] = m.field(name, value)
		}
	}
	if !m.edited {
		return bytes.TrimSpace(line)
	}
	masked, _ := json.Marshal(fields) // they came from JSON
	return masked
}

func (m *lineMask) drop(object any, name string) {
	if fields, _ := object.(map[string]any); fields[name] != nil {
		delete(fields, name)
		m.edited = true
	}
}

var configurationFile = regexp.MustCompile(`\.(tf|tofu)(\.json)?$`)

// snippet drops the quote from a variable file or a value, where we may not know what is secret.
func (m *lineMask) snippet(diagnostic any) {
	fields, _ := diagnostic.(map[string]any)
	place, _ := fields["range"].(map[string]any)
	file, _ := place["filename"].(string)
	snippet, _ := fields["snippet"].(map[string]any)
	code, _ := snippet["code"].(string)
	switch {
	case !configurationFile.MatchString(file):
		m.drop(fields, "snippet")
	case m.Redact(code) != code: // the offsets would point elsewhere
		snippet["highlight_start_offset"] = 0
		snippet["highlight_end_offset"] = len(m.Redact(code))
	}
}

// output withholds a value that holds a secret. A program would take a masked one for the real thing.
func (m *lineMask) output(output any) {
	fields, _ := output.(map[string]any)
	value, _ := json.Marshal(fields["value"]) // it came from JSON
	if fields["value"] != nil && (fields["sensitive"] == true || m.Reveals(value)) {
		fields["sensitive"] = true
		m.drop(fields, "value")
	}
}

func (m *lineMask) field(name string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			value[name] = m.field(name, inner)
		}
	case []any:
		for i, inner := range value {
			value[i] = m.field(name, inner)
		}
	case string:
		masked := value
		if slices.Contains(addressFields, name) {
			masked = m.Address(value)
		} else if !slices.Contains(vocabularyFields, name) {
			masked = m.Redact(value)
		}
		m.edited = m.edited || masked != value
		return masked
	}
	return value
}
