package codemode

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
)

const (
	maxImages = 100
	// maxListed is how many calls, or rejections, a report lists one by one.
	maxListed = 10
	// maxFailureLogBytes keeps a runaway's log from filling the conversation.
	maxFailureLogBytes = 8 << 10
)

// output is what a script has for the model.
type output struct {
	Log        []byte  `json:"log,omitempty"`
	Value      string  `json:"value,omitempty"`
	Images     []image `json:"images,omitempty"`
	ImageBytes int     `json:"image_bytes,omitempty"`
	// Rejections are the first few different ones that it never handled.
	Rejections []string `json:"rejections,omitempty"`
}

type image struct {
	MIMEType string `json:"mime_type"`
	Data     []byte `json:"data"`
}

func (o *output) addImage(body []byte) error {
	mimeType, encoded, _ := bytes.Cut(body, []byte(","))
	data, err := base64.StdEncoding.AppendDecode(nil, encoded)
	switch {
	case err != nil:
		return errors.New("the data of an image is not base64")
	case len(o.Images) == maxImages:
		return fmt.Errorf("it passed its limit of %d images", maxImages)
	}
	o.Images, o.ImageBytes = append(o.Images, image{string(mimeType), data}), o.ImageBytes+len(body)
	return nil
}

func (o *output) addRejection(reason error) {
	if text := reason.Error(); len(o.Rejections) < maxListed && !slices.Contains(o.Rejections, text) {
		o.Rejections = append(o.Rejections, text)
	}
}

// report tells the model how a script ended. Failure is nil if it returned.
func report(s *state, failure error) *mcpruntime.Result {
	var ran, unawaited []*request
	for _, r := range s.Calls {
		switch {
		case failure != nil && r.MayHaveRun && !r.ReadOnly:
			ran = append(ran, r)
		case r.Unawaited:
			unawaited = append(unawaited, r)
		}
	}
	res := &mcpruntime.Result{}
	var sections []string
	if failure == nil {
		sections = append(sections, cmp.Or(strings.TrimSuffix(string(s.Output.Log)+s.Output.Value, "\n"), "The script finished with no output."))
	} else {
		kind := mcpruntime.ErrTool
		if errors.Is(failure, mcpruntime.ErrUnavailable) && ran == nil {
			kind = mcpruntime.ErrUnavailable
		}
		res.Err = errkind.Errorf(kind, "the script failed: %v", failure)
		sections = append(sections, "The script failed: "+failure.Error())
	}
	if s.Output.Rejections != nil {
		sections = append(sections, "Promises that nothing awaited were rejected:\n- "+strings.Join(s.Output.Rejections, "\n- "))
	}
	if ran != nil {
		sections = append(sections, listCalls("These calls with side effects were made, and are not undone:", ran))
	}
	if unawaited != nil {
		sections = append(sections, listCalls("The script ended without the results of these calls:", unawaited))
	}
	if failure != nil && len(s.Output.Log) > 0 {
		sections = append(sections, "It logged:\n"+bothEnds(s.Output.Log, maxFailureLogBytes))
	}
	res.Content = []mcp.Content{&mcp.TextContent{Text: strings.Join(sections, "\n\n")}}
	for _, i := range s.Output.Images {
		res.Content = append(res.Content, &mcp.ImageContent{MIMEType: i.MIMEType, Data: i.Data})
	}
	return res
}

// listCalls lists the last few calls, and counts those before them by tool and outcome.
func listCalls(heading string, calls []*request) string {
	lines := []string{heading}
	earlier := calls[:max(len(calls)-maxListed, 0)]
	counts := map[[2]string]int{}
	for _, r := range earlier {
		counts[[2]string{r.called(), r.Outcome}]++
	}
	for _, r := range earlier {
		if key := [2]string{r.called(), r.Outcome}; counts[key] > 0 {
			lines = append(lines, fmt.Sprintf("- %s, %d times: %s", termtext.Line(key[0]), counts[key], r.Outcome))
			delete(counts, key)
		}
	}
	for _, r := range calls[len(earlier):] {
		lines = append(lines, fmt.Sprintf("- %s(%s): %s", termtext.Line(r.called()), r.Summary, r.Outcome))
	}
	return strings.Join(lines, "\n")
}

func bothEnds(log []byte, maxBytes int) string {
	text := string(bytes.TrimSuffix(log, []byte("\n")))
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:maxBytes/2], len(text)-maxBytes, text[len(text)-maxBytes/2:]), "")
}

// size writes a limit in its largest whole unit.
func size(n int) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}
