package evidence

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/store"
)

// Anyone who may read the store may read recovery's records, so known secrets are masked in them. But steps match
// on exact addresses and IDs. So each write keeps a list of the texts that it masked, and a mask names its place there.
//
// A list is kept with this machine's evidence. It is also stored under secrets/ as a journal's names are, so
// that it moves and expires with them.
var numberedMask = regexp.MustCompile(`\(redacted ([A-Z2-7]{8})-(\d{1,9})\)`)

const plainMask = "(redacted)"

// update is [record.Format.Update] for a record under recovery/. change sees the stored texts still masked.
func update[T any](ctx context.Context, s *Site, format record.Format[T], name string, change func(*T)) error {
	secrets := s.Terraform.KnownSecrets()
	_, err := format.Update(ctx, s.Store, s.recordKey(name), func(value *T) error {
		change(value)
		list := rand.Text()[:8]
		var names []ledger.Name
		numbers := map[string]int{}
		MapText(value, func(text string) string {
			masked := secrets.Redact(text)
			if masked == text {
				return text
			}
			if numbers[text] == 0 {
				names = append(names, ledger.Name{ID: text})
				numbers[text] = len(names)
			}
			return strings.Replace(masked, plainMask, fmt.Sprintf("(redacted %s-%d)", list, numbers[text]), 1)
		})
		return s.keepNames(ctx, list, names)
	})
	return err
}

// unmask restores the texts in a stored value whose list can be found, and learns their secrets.
func unmask[T any](ctx context.Context, s *Site, value *T) (err error) {
	lists := map[string][]ledger.Name{}
	MapText(value, func(text string) string {
		match := numberedMask.FindStringSubmatch(text)
		if match == nil || err != nil {
			return text
		}
		list := match[1]
		if _, read := lists[list]; !read {
			lists[list], err = s.readNames(ctx, list)
		}
		number, _ := strconv.Atoi(match[2]) // it matched as digits
		if number < 1 || number > len(lists[list]) {
			return text
		}
		exact := lists[list][number-1].ID
		s.Terraform.Learn(redact.Unmasked(numberedMask.ReplaceAllString(text, plainMask), exact))
		return exact
	})
	return err
}

// usableID drops an ID that stayed masked, since a verifier would find no such object and call it absent.
func usableID(id string) string {
	if numberedMask.MatchString(id) {
		return ""
	}
	return id
}

func (s *Site) namesKey(list string) string {
	return path.Join("secrets", s.State.Key(), "recovery-"+strings.ToLower(list), "names")
}

func (s *Site) namesFile(list string) (string, error) {
	dir, err := s.evidenceDir()
	return filepath.Join(dir, "names-"+list+".json"), err
}

func (s *Site) keepNames(ctx context.Context, list string, names []ledger.Name) error {
	if len(names) == 0 {
		return nil
	}
	file, err := s.namesFile(list)
	if err != nil {
		return err
	}
	data, err := ledger.NamesFormat.Encode(names)
	if err != nil {
		return err
	}
	// The store gets no secret of a state that OpenTofu encrypts.
	if err := durable.WriteFile(file, data); err != nil || s.Terraform.MayEncryptState() {
		return err
	}
	s.Ledger.MarkUntidy()
	_, err = ledger.NamesFormat.Overwrite(ctx, s.Ledger.Store(), s.namesKey(list), names, store.Absent)
	return err
}

// readNames returns nothing for a list that has expired, or that is only on another machine.
func (s *Site) readNames(ctx context.Context, list string) ([]ledger.Name, error) {
	file, err := s.namesFile(list)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		names, _, err := ledger.NamesFormat.Get(ctx, s.Ledger.Store(), s.namesKey(list))
		return names, err
	case err != nil:
		return nil, err
	}
	return ledger.NamesFormat.Decode(file, data)
}

// MapText replaces each string in a value, and copies what the value refers to before it changes that.
// Named string types hold only our own words, and are left alone.
func MapText[T any](value *T, replace func(string) string) {
	mapText(reflect.ValueOf(value).Elem(), replace)
}

func mapText(v reflect.Value, replace func(string) string) {
	switch kind := v.Kind(); {
	case !v.CanSet() || v.IsZero():
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(replace(v.String()))
	case kind == reflect.Pointer:
		clone := reflect.New(v.Type().Elem())
		clone.Elem().Set(v.Elem())
		v.Set(clone)
		mapText(clone.Elem(), replace)
	case kind == reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			mapText(v.Index(i), replace)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			mapText(v.Field(i), replace)
		}
	}
}
