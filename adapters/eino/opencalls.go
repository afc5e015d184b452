package einomcp

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cloudwego/eino/adk"
)

// openCallsKey is where a run keeps its openCalls, and so its checkpoints do.
const openCallsKey = "mcpmoor.open_calls.v1"

// openCalls is what a resumed run must know of the last reply: how it ended, and which
// of the Session's calls have no result yet.
type openCalls struct {
	FinishReason string     `json:"finish_reason"`
	Calls        []openCall `json:"calls"`
}

type openCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (o openCalls) store(ctx context.Context) error {
	encoded, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return adk.SetRunLocalValue(ctx, openCallsKey, string(encoded))
}

func loadOpenCalls(ctx context.Context) (o openCalls, err error) {
	stored, _, err := adk.GetRunLocalValue(ctx, openCallsKey)
	if err != nil {
		return o, err
	}
	encoded, _ := stored.(string)
	if err := json.Unmarshal([]byte(encoded), &o); err != nil {
		return o, fmt.Errorf("einomcp: the run has no record of the model's last reply: %w", err)
	}
	return o, nil
}
