// Package rawjson defers the decoding of part of a document that may be as large as a whole state.
package rawjson

// A Span is JSON that points into its document, where a json.RawMessage would copy it.
type Span []byte

// MarshalJSON returns s.
func (s Span) MarshalJSON() ([]byte, error) { return s, nil }

// UnmarshalJSON keeps data itself, so the document must not change while s is in use.
func (s *Span) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}
