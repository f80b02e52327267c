package dropin

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"maps"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tfsafe/tfsafe/statelock"
)

// Terraform applies a plan to the backend that it names, whatever init has chosen since, and Atlantis relies on that
// where projects share a directory. So that is the state to guard. If this changes nothing, the apply refuses a plan for another state.
func (s *command) useBackendOf(planFile string) error {
	planned, ok := backendInPlan(planFile)
	record := s.line.recordedBackend()
	if !ok || record == nil || record.Type != string(planned.kind) || sameSettings(record.Config, planned.settings) {
		return nil
	}
	record.Config = planned.settings
	settings, err := s.terraform.SettingsFor(*record)
	s.options.BackendConfig = settings.Values
	return err
}

func sameSettings(a, b map[string]json.RawMessage) bool {
	return maps.EqualFunc(a, b, func(x, y json.RawMessage) bool {
		var left, right any
		return json.Unmarshal(x, &left) == nil && json.Unmarshal(y, &right) == nil && reflect.DeepEqual(left, right)
	})
}

// The numbers of the protobuf fields that lead to a plan's backend.
const (
	planBackend   = 13
	backendType   = 1
	backendConfig = 2
	valueMsgpack  = 1
)

// backendInPlan fails for a plan that it cannot open, such as an encrypted one.
func backendInPlan(planFile string) (b backend, ok bool) {
	archive, err := zip.OpenReader(planFile)
	if err != nil {
		return b, false
	}
	defer archive.Close()
	plan, _ := fs.ReadFile(archive, "tfplan") // then it has no fields
	named := protobufField(plan, planBackend)
	b.kind = statelock.BackendType(protobufField(named, backendType))
	var settings map[string]any
	if msgpack.Unmarshal(protobufField(protobufField(named, backendConfig), valueMsgpack), &settings) != nil {
		return b, false
	}
	text, err := json.Marshal(settings)
	ok = err == nil && json.Unmarshal(text, &b.settings) == nil
	return b, ok
}

// protobufField returns a field of bytes, or nil. A plan's messages have only those and varints.
func protobufField(message []byte, number uint64) []byte {
	const varint, delimited = 0, 2
	reader := bytes.NewBuffer(message)
	for {
		tag, tagErr := binary.ReadUvarint(reader)
		size, sizeErr := binary.ReadUvarint(reader)
		switch wireType := tag & 7; {
		case tagErr != nil || sizeErr != nil:
			return nil
		case wireType == varint:
		case wireType != delimited || size > uint64(reader.Len()):
			return nil
		case tag>>3 == number:
			return reader.Next(int(size))
		default:
			reader.Next(int(size))
		}
	}
}
