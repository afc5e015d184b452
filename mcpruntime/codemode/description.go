package codemode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codemode/internal/typescript"
)

const instructions = `Runs JavaScript (not TypeScript), the body of an async function, to chain or repeat tool calls or filter large results. You get only what it returns and console.logs.
- await tools.SERVER.TOOL(args) gives the structured result, else the text, parsed if JSON. Integers beyond 2^53 are BigInts.
- A failed call throws an Error with a kind, such as "tool_error" or "denied".
- For tools not declared here, await searchTools(query) gives [{name, description}], and await describeTool(name) a full declaration.
- With {full: true} after args, a call gives {content, structuredContent}. Log or return an image block to see it.
- Promise.all overlaps read-only calls. Await every call.
No files, network, imports, or state between scripts.`

const (
	// briefBytes cuts a description in a list of tools.
	briefBytes = 300
	// maxOmittedBytes cuts the list of a server's tools that are not declared.
	maxOmittedBytes = 400
)

// object is a member of the script's tools object: a server, or the host's tools.
type object struct {
	name, description string
	methods           []typescript.Method
	declared          []string // by method; empty for one that did not fit
}

// declareAll declares as many tools as fit in a budget, and names the rest if it can.
// Servers take turns, so that a large one does not crowd out the others. The result
// depends on the tools alone.
func declareAll(tools []mcpruntime.Tool, budget int) string {
	var file typescript.File
	objects := objectsOf(tools)
	// Each server's name comes first, with what the comment on its other tools may take.
	left := budget - len(file.Constant("tools", ""))
	share := min(budget/(4*max(len(objects), 1)), maxOmittedBytes)
	objects = slices.DeleteFunc(objects, func(o *object) bool {
		left -= len(o.declare(share))
		return left < 0
	})
	if len(objects) == 0 {
		return ""
	}
	for i, more := 0, true; more; i++ {
		more = false
		for _, o := range objects {
			if i >= len(o.methods) || left <= 0 {
				continue
			}
			more = true
			if draft := file.Declare(o.methods[i], briefBytes); file.Size(draft) <= left {
				o.declared[i], left = draft, left-file.Size(draft)
			}
		}
	}
	var members strings.Builder
	for _, o := range objects {
		members.WriteString(o.declare(share))
	}
	return file.Constant("tools", members.String())
}

func objectsOf(tools []mcpruntime.Tool) (objects []*object) {
	x, byName := newIndex(tools), map[string]*object{}
	isServer := map[string]bool{}
	for _, t := range x.targets {
		isServer[t.object] = true
	}
	for _, tool := range tools {
		t := x.byPath[[2]string{tool.Server, tool.Tool}]
		if t == nil {
			continue
		}
		name, method := t.object, methodOf(t, &tool)
		if t.server == "" && isServer[t.method] { // That member is both an object and a function.
			name, method.Name = t.method, ""
		}
		o := byName[name]
		if o == nil {
			o = &object{name: name}
			byName[name], objects = o, append(objects, o)
		}
		o.description = cmp.Or(o.description, tool.NamespaceDescription)
		o.methods, o.declared = append(o.methods, method), append(o.declared, "")
	}
	return objects
}

func methodOf(t *target, tool *mcpruntime.Tool) typescript.Method {
	return typescript.Method{Name: t.method, Description: tool.Description, Input: tool.InputSchema, Output: rawjson.Get(tool.Definition, "outputSchema")}
}

// declare writes the object. Its description and its list of other tools each get commentBytes.
func (o *object) declare(commentBytes int) string {
	var omitted []string
	for i, text := range o.declared {
		if text == "" {
			omitted = append(omitted, o.methods[i].Name)
		}
	}
	members := strings.Join(o.declared, "")
	if omitted != nil {
		members += typescript.Comment(termtext.Clip(fmt.Sprintf("%d more: %s", len(omitted), strings.Join(omitted, ", ")), max(commentBytes, 12)))
	}
	if o.name == "" {
		return members
	}
	return typescript.Object(o.name, o.description, max(commentBytes, 1), members)
}

// declareOne is what describeTool gives. Nothing is cut.
func declareOne(t *target, tool *mcpruntime.Tool) string {
	var file typescript.File
	member := file.Declare(methodOf(t, tool), 0)
	if t.server != "" {
		member = typescript.Object(t.object, "", 0, member)
	}
	return file.Constant("tools", member)
}
