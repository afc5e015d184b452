package modelapi

import (
	"encoding/json"
	"strings"
)

type geminiRequest struct {
	Tools    []struct{ FunctionDeclarations []struct{ Name string } }
	Contents []struct {
		Role  string
		Parts []geminiPart
	}
}

type geminiPart struct {
	Text, ThoughtSignature string
	InlineData             *struct {
		MIMEType string
		Data     []byte
	}
	FunctionCall *struct {
		ID, Name string
		Args     json.RawMessage
	}
	FunctionResponse *struct {
		ID, Name string
		Response json.RawMessage
		Parts    []geminiPart
	}
}

func (c *checker) gemini(req *geminiRequest) {
	for _, tool := range req.Tools {
		c.require(len(tool.FunctionDeclarations) > 0 && len(tool.FunctionDeclarations) <= 512, "a tool has %d functions", len(tool.FunctionDeclarations))
		for _, f := range tool.FunctionDeclarations {
			c.name(f.Name, 128)
			c.unique("function name", f.Name)
		}
	}
	c.require(len(req.Contents) > 0 && req.Contents[len(req.Contents)-1].Role == "user", "a request must end with the user's turn")
	var open []string
	for i, m := range req.Contents {
		c.at = i
		c.require(m.Role == "user" || m.Role == "model", "please use a valid role: user, model")
		c.require(len(m.Parts) > 0, "contents.parts must not be empty")
		var calls, results []string
		for _, p := range m.Parts {
			switch {
			case p.FunctionCall != nil:
				c.require(m.Role == "model" && i > 0 && req.Contents[i-1].Role == "user", "a function call turn must come immediately after a user turn")
				if p.FunctionCall.Args != nil {
					c.object("args", p.FunctionCall.Args)
				}
				calls = append(calls, p.FunctionCall.ID+" "+p.FunctionCall.Name)
			case p.FunctionResponse != nil:
				c.object("response", p.FunctionResponse.Response)
				for _, inner := range p.FunctionResponse.Parts {
					c.geminiMedia(inner)
				}
				results = append(results, p.FunctionResponse.ID+" "+p.FunctionResponse.Name)
			case p.Text == "" && p.ThoughtSignature == "":
				c.geminiMedia(p)
			}
		}
		c.require(len(results) == 0 || len(results) == len(m.Parts), "a function response turn may hold only function responses")
		c.answers(open, results)
		open = calls
	}
	c.require(c.images <= 900, "too many images: %d", c.images)
}

func (c *checker) geminiMedia(p geminiPart) {
	switch blob := p.InlineData; {
	case blob == nil:
		c.require(false, "a part has no data")
	case strings.HasPrefix(blob.MIMEType, "image/"):
		c.image(blob.MIMEType, blob.Data, 7*megabyte, "png", "jpeg", "webp")
	case blob.MIMEType == "application/pdf":
		c.pdf(blob.Data)
	}
}
