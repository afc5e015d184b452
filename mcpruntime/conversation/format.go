package conversation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
)

// formatVersion is in each summary, and in the first record of each log.
const formatVersion = 1

var errNewerFormat = errors.New("it was written by a newer version of mcpmoor")

// A header is the first record of a log. Each later one is an event.
type header struct {
	Version int `json:"version"`
	// Serial orders a caller's conversations.
	Serial   int64     `json:"serial"`
	Created  time.Time `json:"createdAt"`
	Settings Settings  `json:"settings"`
}

// A storedSummary is as of the last message, or the last end of a turn.
type storedSummary struct {
	Version int       `json:"version"`
	Caller  string    `json:"caller"`
	Serial  int64     `json:"serial"`
	Updated time.Time `json:"updatedAt"`
	summary
}

// decodeVersioned reads the version alone first, since a newer format's members may not decode.
func decodeVersioned[T header | storedSummary](data []byte) (value T, err error) {
	switch version := rawjson.IntAt(data, "version"); {
	case version > formatVersion:
		return value, errNewerFormat
	case version < 1:
		return value, errors.New("it is damaged: it has no version")
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("it is damaged: %w", err)
	}
	return value, nil
}

// encodeEvent returns e's record, and points e.Data into it, so that a Store in
// memory holds no second copy.
func encodeEvent(e *Event, at time.Time) []byte {
	record := make([]byte, 0, eventOverhead+len(e.Type)+len(e.Data))
	record = strconv.AppendInt(append(record, `{"seq":`...), int64(e.Seq), 10)
	record = at.AppendFormat(append(record, `,"time":"`...), time.RFC3339Nano)
	record = rawjson.AppendQuote(append(record, `","messageId":`...), string(e.MessageID))
	record = rawjson.AppendQuote(append(record, `,"type":`...), string(e.Type))
	if e.Data == nil {
		return append(record, '}')
	}
	record = append(record, `,"data":`...)
	start := len(record)
	if bytes.IndexByte(e.Data, '\n') >= 0 { // In valid JSON it is only white space.
		e.Data = bytes.ReplaceAll(e.Data, []byte("\n"), []byte(" "))
	}
	record = append(append(record, e.Data...), '}')
	e.Data = record[start : len(record)-1 : len(record)-1]
	return record
}

func decodeEvent(record []byte) (Event, time.Time, error) {
	var stored struct {
		Event
		Time time.Time `json:"time"`
	}
	err := json.Unmarshal(record, &stored)
	return stored.Event, stored.Time, err
}
