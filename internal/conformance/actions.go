package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/skills"
)

// act does what the scenario asks of a connected client.
func (sc *scenario) act(ctx context.Context, s *mcpruntime.Session) error {
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return err
	}
	calls := sc.Calls
	switch sc.name {
	case "json-schema-ref-no-deref": // Its server lists a tool, and cannot run one.
		return nil
	case "sep-2640-client-no-prefetch":
		_, err := skills.List(ctx, s, serverName)
		return err
	case "sep-2640-client-verify-digest", "sep-2640-client-verify-size", "sep-2640-client-verify-frontmatter":
		return useSkills(ctx, s)
	case "tools_call":
		calls = []call{{"add_numbers", json.RawMessage(`{"a":2,"b":3}`)}}
	case "json-schema-2020-12-preservation":
		for _, tool := range catalog.All() {
			if tool.Tool == "json_schema_2020_12_tool" {
				calls = []call{{"json_schema_echo", fmt.Appendf(nil, `{"schema":%s}`, tool.InputSchema)}}
			}
		}
	case "http-invalid-tool-headers":
		// Whatever reaches the catalog is called, with arguments that suit any of the tools.
		calls = callEach(catalog, `{"region":"eu","value":"v","data":{},"items":[],"nil":null,"score":1,"field1":"a","field2":"b"}`)
	case "http-standard-headers":
		if err := useResourcesAndPrompts(ctx, s); err != nil {
			return err
		}
	}
	if calls == nil {
		calls = callEach(catalog, `{}`)
	}
	var failures []error
	for _, c := range calls {
		result, err := s.CallTool(ctx, &mcpruntime.Call{Server: serverName, Tool: c.Tool, Arguments: c.Arguments})
		if err != nil {
			return err
		}
		if result.Err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.Tool, result.Err))
		}
	}
	return errors.Join(failures...)
}

func callEach(catalog *mcpruntime.Catalog, arguments string) []call {
	var calls []call
	for _, tool := range catalog.All() {
		if tool.Server == serverName {
			calls = append(calls, call{tool.Tool, json.RawMessage(arguments)})
		}
	}
	return calls
}

// useResourcesAndPrompts lists both, and gets the first of each.
func useResourcesAndPrompts(ctx context.Context, s *mcpruntime.Session) error {
	for list, get := range map[string]string{"resources/list": "resources/read", "prompts/list": "prompts/get"} {
		raw, err := s.Request(ctx, &mcpruntime.Request{Server: serverName, Method: list})
		if err != nil {
			return err
		}
		var page struct {
			Resources []struct {
				URI string `json:"uri"`
			}
			Prompts []struct {
				Name string `json:"name"`
			}
		}
		if err := json.Unmarshal(raw, &page); err != nil {
			return err
		}
		var params []byte
		switch {
		case len(page.Resources) > 0:
			params, err = json.Marshal(page.Resources[0])
		case len(page.Prompts) > 0:
			params, err = json.Marshal(page.Prompts[0])
		default:
			err = fmt.Errorf("%s returned nothing", list)
		}
		if err != nil {
			return err
		}
		if _, err := s.Request(ctx, &mcpruntime.Request{Server: serverName, Method: get, Params: params}); err != nil {
			return err
		}
	}
	return nil
}

// useSkills loads each skill and reads its files, as far as the library lets it.
func useSkills(ctx context.Context, s *mcpruntime.Session) error {
	listed, err := skills.List(ctx, s, serverName)
	if err != nil {
		return err
	}
	for _, skill := range listed {
		loaded, err := skills.Load(ctx, s, &skill, nil)
		if err != nil {
			return err
		}
		for _, file := range skill.Files {
			if _, err := loaded.ReadFile(ctx, file.Path); err != nil {
				return err
			}
		}
	}
	return nil
}
