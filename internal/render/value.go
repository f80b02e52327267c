package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

type output struct {
	Sensitive   bool
	Type, Value json.RawMessage
}

func formatOutput(o output) string {
	if o.Sensitive {
		return "<sensitive>"
	}
	var t cty.Type
	if t.UnmarshalJSON(o.Type) != nil {
		t = cty.DynamicPseudoType
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(o.Value))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid or absent
	return formatValue(value, t, "")
}

// Masking can put a string in any value's place. So the value decides the form, and its type only adds to that.
func formatValue(value any, t cty.Type, indent string) string {
	inner := indent + "  "
	var items strings.Builder
	switch v := value.(type) {
	case nil:
		return formatNull(t)
	case string:
		return formatString(v, indent)
	case []any:
		for i, element := range v {
			items.WriteString("\n" + inner + formatValue(element, elementType(t, i, ""), inner) + ",")
		}
		return enclose(t, "[", items.String(), indent, "]")
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			items.WriteString("\n" + inner + formatString(key, inner) + " = " + formatValue(v[key], elementType(t, 0, key), inner))
		}
		return enclose(t, "{", items.String(), indent, "}")
	default:
		return fmt.Sprint(v)
	}
}

func elementType(t cty.Type, index int, key string) cty.Type {
	switch {
	case t.IsCollectionType():
		return t.ElementType()
	case t.IsTupleType() && index < t.Length():
		return t.TupleElementType(index)
	case t.IsObjectType() && t.HasAttribute(key):
		return t.AttributeType(key)
	}
	return cty.DynamicPseudoType
}

// conversion names the function that gives a literal the type t, if there is one.
func conversion(t cty.Type) string {
	switch {
	case t.IsListType():
		return "tolist"
	case t.IsSetType():
		return "toset"
	case t.IsMapType():
		return "tomap"
	case t.IsPrimitiveType():
		return "to" + t.FriendlyName()
	}
	return ""
}

func enclose(t cty.Type, left, items, indent, right string) string {
	if items != "" {
		items += "\n" + indent
	}
	if t.IsCollectionType() {
		return conversion(t) + "(" + left + items + right + ")"
	}
	return left + items + right
}

func formatNull(t cty.Type) string {
	switch {
	case t == cty.DynamicPseudoType:
		return "null"
	case t.IsPrimitiveType():
		return conversion(t) + "(null)"
	case t.IsCollectionType():
		return conversion(t) + "(null) /* of " + t.ElementType().FriendlyName() + " */"
	}
	return "null /* " + t.FriendlyName() + " */"
}

func formatString(s, indent string) string {
	lines := strings.Split(s, "\n")
	if len(lines) == 1 {
		return strconv.Quote(s)
	}
	end := "EOT"
	for slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == end }) {
		end += "_"
	}
	start := "<<"
	if indent != "" {
		start = "<<-"
	}
	return strings.Join(slices.Concat([]string{start + end}, lines, []string{end}), "\n"+indent)
}
