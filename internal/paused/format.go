package paused

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

const formatVersion = 1

// A Question is stored under the names of its Go fields, which are frozen API.
type Question struct {
	elicitation.Request
	// Key is its key in a server's round, or its ID if a host tool waits for it. The
	// call's own approval has none.
	Key string
}

// An Answer is stored as a Question is.
type Answer struct{ elicitation.Response }

// MarshalJSON leaves out what is zero.
func (q Question) MarshalJSON() ([]byte, error) {
	request, err := marshalSparse(reflect.ValueOf(q.Request))
	if err != nil || q.Key == "" {
		return request, err
	}
	return rawjson.Set(request, "Key", rawjson.Quote(q.Key)), nil
}

// MarshalJSON leaves out what is zero.
func (a Answer) MarshalJSON() ([]byte, error) { return marshalSparse(reflect.ValueOf(a.Response)) }

// marshalSparse leaves out every zero field, at any depth. Package elicitation's
// types have no tags to do that, and without it a nil json.RawMessage would come
// back as null, and an empty json.Number as 0.
func marshalSparse(v reflect.Value) ([]byte, error) {
	v = reflect.Indirect(v)
	_, encodesItself := reflect.TypeAssert[json.Marshaler](v)
	var parts [][]byte
	switch {
	case v.Kind() == reflect.Struct && !encodesItself:
		for field, value := range v.Fields() {
			if field.IsExported() && !value.IsZero() {
				encoded, err := marshalSparse(value)
				if err != nil {
					return nil, err
				}
				parts = append(parts, fmt.Appendf(nil, "%q:%s", field.Name, encoded))
			}
		}
		return fmt.Appendf(nil, "{%s}", bytes.Join(parts, []byte(","))), nil
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for _, element := range v.Seq2() {
			encoded, err := marshalSparse(element)
			if err != nil {
				return nil, err
			}
			parts = append(parts, encoded)
		}
		return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(","))), nil
	}
	return marshal(v.Interface())
}

// marshal changes nothing in raw JSON but its white space.
func marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

func encode(r *Record) ([]byte, error) {
	r.Version = formatVersion
	return marshal(r)
}

// decode reads the version alone first, since a newer format's members may not decode.
func decode(id string, data []byte) (*Record, error) {
	r := &Record{}
	var err error
	switch {
	case rawjson.IntAt(data, "version") > formatVersion:
		err = errors.New("it was written by a newer version of mcpmoor")
	case json.Unmarshal(data, r) != nil || r.Version < 1 || r.ID != id || len(r.Sessions) == 0 || r.Call.Tool == "":
		err = ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return r, nil
}
