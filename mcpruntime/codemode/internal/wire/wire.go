// Package wire is the protocol between a host and the worker process that runs
// its scripts. Both ends are the same program, so the protocol has no version.
//
// The two take turns. The host sends one event; the worker runs the script until
// it can go no further, sending what it asks for and logs, and ends its turn with
// a message for which [Kind.EndsTurn] is true. Nothing else reaches a script, so
// the same events always bring the same messages, and a script can be replayed.
package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Greeting is the first line that a worker writes. What the host's init
// functions print comes before it.
const Greeting = "mcpmoor script worker\n"

// Kind says what a Message is. prelude.js knows the numbers.
type Kind byte

// What a host sends.
const (
	Start   Kind = iota + 1 // Body is a Program
	Value                   // the request ID has the JSON value in Body
	Failure                 // the request ID failed; Body is {"kind", "message"}
	Tick                    // the time of the last Idle has come
	Stop                    // forget the script
	Abort                   // it must throw the text in Body, from the line where it waits
)

// What a worker sends. Stored scripts depend on the numbers.
const (
	Rejection Kind = iota + 9 // the script is ending, and never handled the rejection that Body describes
	Ready                     // it has a new engine, and waits for Start
	Call                      // request ID; Body is {"path", "full", "arguments"}
	Search                    // request ID; Body is the query
	Describe                  // request ID; Body is a tool's name
	Log                       // Body is a line
	Image                     // Body is a MIME type, a comma and base64
	Unawaited                 // the script is ending, and never looked at request ID

	Idle        // the script waits; Time is when its next timer is due, or zero
	Return      // Body is the text of its value
	Throw       // Body says what it threw
	OutOfTime   // it was interrupted
	OutOfMemory // as Throw
)

// EndsTurn reports whether the worker now waits for the host. After any such
// message but Idle, the script is over and Ready follows.
func (k Kind) EndsTurn() bool { return k >= Idle }

// A Message goes in either direction.
type Message struct {
	Kind Kind
	ID   int
	// Line is where in the script's code a worker's message arose, or zero.
	Line int
	// Time is the script's clock, in milliseconds since 1970.
	Time int64
	// Budget is how long the worker may compute in its turn.
	Budget time.Duration
	Body   []byte
}

// A Program is all that a script depends on, besides the events.
type Program struct {
	Code string `json:"code"`
	// Seed decides its random numbers.
	Seed []byte `json:"seed"`
	// Names maps each server to the names of its tools, and "" to the host's.
	Names       json.RawMessage `json:"names"`
	MemoryBytes int             `json:"memoryBytes"`
}

// TooLargeError is a message that was not read because of its size.
type TooLargeError struct {
	Kind Kind
	Line int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("a message of kind %d is too large", e.Kind)
}

const headerBytes = 1 + 4 + 8 + 8 + 4 + 4

// Write buffers a message. An error shows when w is flushed.
func Write(w *bufio.Writer, m Message) {
	header := append(w.AvailableBuffer(), byte(m.Kind))
	header = binary.LittleEndian.AppendUint32(header, uint32(m.ID))
	header = binary.LittleEndian.AppendUint64(header, uint64(m.Time))
	header = binary.LittleEndian.AppendUint64(header, uint64(m.Budget))
	header = binary.LittleEndian.AppendUint32(header, uint32(m.Line))
	header = binary.LittleEndian.AppendUint32(header, uint32(len(m.Body)))
	_, _ = w.Write(header)
	_, _ = w.Write(m.Body)
}

// Read reads a message whose body is at most maxBytes of its kind.
func Read(r *bufio.Reader, maxBytes func(Kind) int) (Message, error) {
	header, err := r.Peek(headerBytes)
	if err != nil {
		return Message{}, err
	}
	m := Message{
		Kind:   Kind(header[0]),
		ID:     int(int32(binary.LittleEndian.Uint32(header[1:]))),
		Time:   int64(binary.LittleEndian.Uint64(header[5:])),
		Budget: time.Duration(binary.LittleEndian.Uint64(header[13:])),
		Line:   int(int32(binary.LittleEndian.Uint32(header[21:]))),
	}
	size := int64(binary.LittleEndian.Uint32(header[25:]))
	if size > int64(max(maxBytes(m.Kind), 0)) {
		return Message{}, &TooLargeError{m.Kind, m.Line}
	}
	_, _ = r.Discard(headerBytes)
	m.Body = make([]byte, size)
	_, err = io.ReadFull(r, m.Body)
	return m, err
}
