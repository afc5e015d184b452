package modelapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image/gif"
	"slices"
	"strings"
)

type chatRequest struct {
	Tools []struct {
		Function struct{ Name, Description string }
	}
	Messages []struct {
		Role       string
		ToolCallID string `json:"tool_call_id"`
		Content    content[chatPart]
		ToolCalls  []struct {
			ID       string
			Function struct{ Name, Arguments string }
		} `json:"tool_calls"`
	}
}

type chatPart struct {
	Type     string
	ImageURL struct{ URL string } `json:"image_url"`
	File     struct {
		Data string `json:"file_data"`
	}
}

func (c *checker) chat(req *chatRequest) {
	c.require(len(req.Tools) <= 128, "too many tools: %d", len(req.Tools))
	for _, tool := range req.Tools {
		c.name(tool.Function.Name, 64)
		c.unique("function name", tool.Function.Name)
		c.require(len(tool.Function.Description) <= 1024, "a description is too long")
	}
	c.require(len(req.Messages) > 0, "messages is empty")
	var open, results []string
	for i, m := range req.Messages {
		c.at = i
		c.require(m.Content.text != nil || len(m.Content.blocks) > 0 || len(m.ToolCalls) > 0, "a message needs content or tool_calls")
		for _, p := range m.Content.blocks {
			c.require(p.Type == "text" || m.Role == "user" && (p.Type == "image_url" || p.Type == "file"), "the role %s may not hold %q", m.Role, p.Type)
			c.dataURL(p.ImageURL.URL + p.File.Data)
		}
		if m.Role == "tool" {
			results = append(results, m.ToolCallID)
			continue
		}
		c.answers(open, results)
		open, results = nil, nil
		c.require(m.ToolCalls == nil || len(m.ToolCalls) > 0, "tool_calls is an empty array")
		for _, call := range m.ToolCalls {
			c.name(call.Function.Name, 64)
			c.object("arguments", []byte(call.Function.Arguments)) // as compatible servers demand
			c.unique("tool_call_id", call.ID)
			open = append(open, call.ID)
		}
	}
	c.answers(open, results)
}

// dataURL checks an image or a file, if there is one.
func (c *checker) dataURL(url string) {
	if url == "" {
		return
	}
	mimeType, encoded, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ";base64,")
	data, err := base64.StdEncoding.DecodeString(encoded)
	c.require(err == nil, "invalid base64")
	if mimeType == "application/pdf" {
		c.pdf(data)
		return
	}
	c.image(mimeType, data, 20*megabyte, "png", "jpeg", "gif", "webp")
	c.require(c.images <= 500, "too many images")
	if frames, err := gif.DecodeAll(bytes.NewReader(data)); err == nil {
		c.require(len(frames.Image) == 1, "a GIF is animated")
	}
}

type responsesRequest struct {
	Tools []responsesTool
	Input []struct {
		Type, Role, Name string
		CallID           string `json:"call_id"`
		Arguments        json.RawMessage
		Content, Output  content[responsesPart]
		Tools            []responsesTool
	}
}

type responsesTool struct {
	Type, Name string
	Tools      []responsesTool
}

type responsesPart struct {
	Type, Detail string
	ImageURL     string `json:"image_url"`
	FileData     string `json:"file_data"`
}

func (c *checker) responses(req *responsesRequest) {
	for _, tool := range req.Tools {
		c.unique("tool", tool.Type+" "+tool.Name)
		c.responsesTool(tool, 64)
	}
	c.require(len(req.Input) > 0, "input is empty")
	var calls, results []string
	for i, item := range req.Input {
		c.at = i
		switch item.Type {
		case "", "message":
			c.require(item.Content.text != nil || len(item.Content.blocks) > 0, "a message needs content")
			for _, p := range item.Content.blocks {
				c.require(strings.HasPrefix(p.Type, "input_") == (item.Role != "assistant"), "the role %s may not hold %q", item.Role, p.Type)
				c.require(p.Type != "input_image" || p.Detail != "", "an image needs its detail")
				c.dataURL(p.ImageURL + p.FileData)
			}
		case "reasoning":
			c.require(i+1 < len(req.Input) && (req.Input[i+1].Role == "assistant" || req.Input[i+1].Type == "reasoning" || strings.HasSuffix(req.Input[i+1].Type, "_call")),
				"reasoning was provided without its required following item")
		case "function_call":
			c.name(item.Name, 128)
			c.unique("call_id", item.CallID)
			calls = append(calls, "function "+item.CallID)
		case "tool_search_call":
			calls = append(calls, "search "+item.CallID)
		case "function_call_output", "tool_search_output":
			id := map[string]string{"function_call_output": "function ", "tool_search_output": "search "}[item.Type] + item.CallID
			c.require(slices.Contains(calls, id), "no call was found for the output of %s", id)
			results = append(results, id)
			for _, p := range item.Output.blocks {
				c.require(strings.HasPrefix(p.Type, "input_"), "an output may not hold %q", p.Type)
				c.dataURL(p.ImageURL + p.FileData)
			}
			for _, tool := range item.Tools {
				c.responsesTool(tool, 64)
			}
		default:
			c.require(false, "unknown item type %q", item.Type)
		}
	}
	c.answers(calls, results)
}

func (c *checker) responsesTool(tool responsesTool, maxName int) {
	if tool.Type != "tool_search" {
		c.name(tool.Name, maxName)
	}
	c.require(tool.Type != "namespace" || len(tool.Tools) > 0, "a namespace is empty")
	for _, member := range tool.Tools {
		c.responsesTool(member, 128)
	}
}
