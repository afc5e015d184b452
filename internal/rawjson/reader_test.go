package rawjson

import (
	"encoding/json"
	"fmt"
	"testing"
)

// outlineByReader and outline list every value down to a depth, children first.
func outlineByReader(r *Reader, depth int) (text string) {
	value := r.Read(func() {
		if depth > 0 && IsObject(r.Rest()) {
			for key := range r.Members() {
				text += key + "=" + outlineByReader(r, depth-1)
			}
		} else if depth > 0 {
			for i := range r.Elements() {
				if i%3 != 2 {
					text += outlineByReader(r, depth-1)
				}
			}
		}
	})
	return text + fmt.Sprintf("<%s>", value)
}

func outline(v []byte, depth int) (text string) {
	if depth > 0 {
		for key, value := range Members(v) {
			text += key + "=" + outline(value, depth-1)
		}
		i := 0
		for value := range Elements(v) {
			if i++; i%3 != 0 {
				text += outline(value, depth-1)
			}
		}
	}
	return text + fmt.Sprintf("<%s>", trim(v))
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		`{"tools":[{"name":"a\"}","x":{"y":[1,{}]}},null,[7],{}],"nextCursor":"]"}`, ` [ { "a" : [ ] , "" : 1e3 } , true ] `, `7`, ``, `{"a"`, `[,,:`, `{"":}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, v []byte) {
		if got := outlineByReader(NewReader(v), 3); json.Valid(v) && got != outline(v, 3) {
			t.Errorf("%s reads as\n%s, want\n%s", v, got, outline(v, 3))
		}
	})
}
