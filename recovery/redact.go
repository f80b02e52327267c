package recovery

import "reflect"

// redacted returns a copy of a result in which known secrets are masked, since a for_each key or an ID
// can hold one. Steps match on the exact values, so only what leaves the package goes through it.
func redacted[T any](in *incident, result T) T {
	maskText(reflect.ValueOf(&result).Elem(), in.site.Terraform.KnownSecrets().Redact)
	return result
}

// maskText copies what v refers to before it changes that. Named string types hold only our own words.
func maskText(v reflect.Value, mask func(string) string) {
	switch kind := v.Kind(); {
	case !v.CanSet() || v.IsZero():
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(mask(v.String()))
	case kind == reflect.Pointer:
		clone := reflect.New(v.Type().Elem())
		clone.Elem().Set(v.Elem())
		v.Set(clone)
		maskText(clone.Elem(), mask)
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			maskText(v.Index(i), mask)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			maskText(v.Field(i), mask)
		}
	}
}
