package transport

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// maxStrayWarnings is how many pieces of stray output a connection logs as warnings.
// The rest are logged at debug level.
const maxStrayWarnings = 20

// An inbox turns frames into messages for the Handler.
type inbox struct {
	Options
	strays atomic.Int64
}

func newInbox(opts Options) *inbox { return &inbox{Options: opts.withDefaults()} }

// deliver hands over the messages in f, and reports whether one answers via.
func (in *inbox) deliver(f frame, via *Outgoing) (answered bool) {
	var one [1]Message
	for _, msg := range in.decode(one[:0], f) {
		if msg.Error != nil {
			msg.Error = in.redactError(msg.Error)
		}
		answered = answered || msg.Answers(via)
		in.Handler.Receive(msg, via)
	}
	return answered
}

// decode appends the messages in f. One that cannot be read becomes a Fault if
// its id can be found, so that its call fails at once; all else is logged.
func (in *inbox) decode(msgs []Message, f frame) []Message {
	in.Tap.frame(TapReceived, f)
	data := bytes.TrimPrefix(f.data, []byte(byteOrderMark))
	var fault *Error
	if f.oversized {
		fault = in.tooLarge()
	} else {
		if len(bytes.TrimSpace(data)) == 0 {
			return msgs
		}
		var mistake rawjson.Mistake
		if msgs, mistake = parseMessages(msgs, data, in.MaxDepth); mistake != rawjson.NoMistake {
			if answer := in.answerAfterText(data); answer != nil && len(msgs) == 0 {
				return append(msgs, *answer)
			}
			var s skimmer
			s.write(data)
			f.heads, fault = s.heads, in.unreadable(mistake, data)
		}
	}
	parsed := msgs
	for _, h := range f.heads {
		if hasID(parsed, h.id) {
			continue
		}
		own := *fault
		msg := Message{ID: h.id, Fault: &own}
		if h.request {
			msg.Method = unreadableMethod
		}
		msgs = append(msgs, msg)
	}
	if len(msgs) == 0 {
		in.stray(data, f.oversized)
		if diagnosis := diagnoseStray(data); diagnosis != "" {
			in.Handler.Misframed(diagnosis, in.excerpt(data))
		}
	}
	return msgs
}

// answerAfterText recovers a response from behind text that was printed without a
// newline. Text that introduces JSON, as "upstream said: " does, is a log line
// whose id may be another conversation's, and is left alone.
func (in *inbox) answerAfterText(line []byte) *Message {
	at := bytes.Index(line, []byte(`{"`))
	if at <= 0 {
		return nil
	}
	text := line[:at]
	if bytes.ContainsAny(text[at-1:], " \t:=>[(,'\"") && !bytes.HasSuffix(text, []byte(". ")) {
		return nil
	}
	msgs, mistake := parseMessages(nil, line[at:], in.MaxDepth)
	if mistake != rawjson.NoMistake || len(msgs) != 1 || msgs[0].Method != "" {
		return nil
	}
	in.stray(text, false)
	return &msgs[0]
}

// redactError drops the data if redacting it leaves invalid JSON.
func (in *inbox) redactError(rpc *jsonrpc.Error) *jsonrpc.Error {
	clean := &jsonrpc.Error{Code: rpc.Code, Message: in.Redact(rpc.Message)}
	if data := []byte(in.Redact(string(rpc.Data))); json.Valid(data) {
		clean.Data = data
	}
	return clean
}

func hasID(msgs []Message, id []byte) bool {
	for _, msg := range msgs {
		if bytes.Equal(msg.ID, id) {
			return true
		}
	}
	return false
}

func (in *inbox) stray(text []byte, oversized bool) {
	level := slog.LevelWarn
	if in.strays.Add(1) > maxStrayWarnings {
		level = slog.LevelDebug
	}
	if ctx := context.Background(); in.Logger.Enabled(ctx, level) {
		in.Logger.Log(ctx, level, "skipped server output that is not a usable JSON-RPC message",
			"text", in.excerpt(text), "oversized", oversized)
	}
}

func (in *inbox) tooLarge() *Error {
	return &Error{Kind: KindTooLarge, Sent: true,
		Err: fmt.Errorf("the server's message is larger than the limit of %d bytes", in.MaxMessageBytes)}
}

func (in *inbox) unreadable(mistake rawjson.Mistake, data []byte) *Error {
	if mistake == rawjson.TooDeep {
		return &Error{Kind: KindTooLarge, Sent: true,
			Err: fmt.Errorf("the server's message is nested deeper than the limit of %d levels", in.MaxDepth)}
	}
	return malformed("it is not valid JSON: " + in.excerpt(data))
}

func malformed(why string) *Error {
	return Lost(true, fmt.Errorf("the server's message cannot be read: %s", why))
}
