package proxy

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// state is what a modern client carries from one round of a request to the next.
type state struct {
	// Held names a call that is still running in the proxy.
	Held string `json:"held,omitempty"`
	// Server is the modern server that asked. Paused then names a tool call that the
	// Session has paused. Any other request has the server's own state in Upstream.
	Server   string          `json:"server,omitempty"`
	Paused   string          `json:"paused,omitempty"`
	Upstream json.RawMessage `json:"upstream,omitempty"`

	Expires time.Time `json:"expires"`
}

// sealer encrypts a state, and binds it to its caller and its request. The key
// lasts as long as the calls that states name.
type sealer struct{ aead cipher.AEAD }

func newSealer() sealer {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // None of these three can fail.
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer{aead}
}

// binding is all that must be the same in each round of a request.
func binding(r *request) []byte {
	var d digest.Builder
	d.Add(r.caller.key, r.method, rawjson.StringAt(r.params, "name"), rawjson.StringAt(r.params, "uri"))
	arguments := rawjson.Get(r.params, "arguments")
	if len(arguments) <= rawjson.CanonicalLimit { // Larger ones must come again byte for byte.
		arguments = rawjson.Canonical(arguments)
	}
	if string(arguments) != "null" && string(arguments) != "{}" {
		d.Add(string(arguments))
	}
	return d
}

// seal returns the requestState for the next round of r.
func (s sealer) seal(r *request, st state) json.RawMessage {
	st.Expires = time.Now().Add(answerTimeout)
	plain, _ := json.Marshal(st) // Upstream was read as JSON.
	return rawjson.Quote(base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, plain, binding(r))))
}

// open returns the zero state for a request that has none.
func (s sealer) open(r *request) (st state, err error) {
	given := rawjson.Get(r.params, "requestState")
	if given == nil {
		return st, nil
	}
	encoded, _ := rawjson.String(given)
	data, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err == nil {
		data, err = s.aead.Open(nil, nil, data, binding(r))
	}
	switch {
	case err != nil || json.Unmarshal(data, &st) != nil:
		return state{}, invalidParams("the requestState is not one that this proxy gave to this caller for this request; start the request again without it")
	case time.Now().After(st.Expires):
		return state{}, errStateUsed()
	}
	return st, nil
}

func errStateUsed() *rpcError {
	return invalidParams("the requestState has been used or has expired; start the request again without it")
}
