package codex_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/testing/testserver"
	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/codex"
	"github.com/mcpmoor/mcpmoor/mcpruntime/mcptest"
)

func TestToolKeysAndNames(t *testing.T) {
	tools := []string{
		tool("Calendar_add", `{"connector_id":"cal","connector_name":"Calendar","connector_display_name":"No","connector_description":"Dates","link_id":"ann",
			"ui":{"resourceUri":"ui://1"},"ui/resourceUri":"ui://2"}`),
		tool("send", `{"connector_id":"mail","connector_display_name":"My Mail","ui/resourceUri":"ui://2","openai/outputTemplate":"ui://3"}`),
		tool("z.plain", `{"openai/outputTemplate":"ui://3","ui":{"visibility":["model"]}}`),
		tool("hidden", `{"ui":{"visibility":["app"]}}`),
	}
	s := open(t, mcpruntime.SessionOptions{Names: codex.Names()},
		gateway(declare(t, codex.GatewayName, &testserver.Server{}, tools...)), declare(t, "my-docs", &testserver.Server{}, tools[0]))
	got := map[string]string{}
	for _, tool := range must(s.Catalog(t.Context())).All() {
		got[codex.HookName(tool)] = fmt.Sprint(tool.Connector, tool.Widget)
		equal(t, tool.Name, codex.HookName(tool))
	}
	equal(t, got, map[string]string{
		"mcp__codex_apps__calendar__add": "{cal Calendar Dates ann}ui://1",
		"mcp__codex_apps__my_mail__send": "{mail My Mail  }ui://2",
		"mcp__codex_apps__z_plain":       "{   }ui://3",
		"mcp__my_docs__Calendar_add":     "{   }ui://1",
	})
}

func TestHookNameWithoutPrefix(t *testing.T) {
	names := codex.Names()
	names.NoPrefix = true
	s := open(t, mcpruntime.SessionOptions{Names: names}, declare(t, "fs_", &testserver.Server{}, tool("_read", "{}")))
	equal(t, codex.HookName(must(s.Catalog(t.Context())).All()[0]), "mcp__fs__read")
	equal(t, codex.HookName(mcpruntime.Tool{Name: "shell"}), "shell")
}

func TestWidgetReadCarriesItsCall(t *testing.T) {
	server := &testserver.Server{Handlers: map[string]testserver.Handler{"resources/read": func(r *testserver.Request) (string, error) {
		return string(r.Meta["_codex_apps"]), nil
	}}}
	s := open(t, mcpruntime.SessionOptions{}, gateway(declare(t, "apps", server, tool("act", `{"connector_id":"cal","link_id":"ann","openai/outputTemplate":"ui://w"}`))))
	run(t, s, act("apps"))
	sameJSON(t, string(must(s.ReadWidget(t.Context(), "call-1", "ui://w"))), `{"call_id":"call-1"}`)

	other := act("apps")
	other.ID, other.Arguments = "call-2", []byte(`{"link_id":"bob"}`)
	run(t, s, other)
	if _, err := s.ReadWidget(t.Context(), "call-2", "ui://w"); err == nil {
		t.Error("a call that named another account authorized a read")
	}
}

func TestFiles(t *testing.T) {
	root := t.TempDir()
	equal(t, os.WriteFile(filepath.Join(root, "a.png"), []byte("pixels"), 0o600), nil)
	server := declare(t, "s", &testserver.Server{Act: func(r *testserver.Request) (string, error) { return testserver.Text(string(r.Arguments)), nil }},
		`{"name":"act","inputSchema":{"type":"object","properties":{"photo":{"type":"object"}}},"_meta":{"openai/fileParams":["photo"]}}`)
	server.FileArguments = true
	var stored *codex.UploadedFile
	s := open(t, mcpruntime.SessionOptions{Files: codex.Files(root, func(_ context.Context, file *mcpruntime.FileUpload) (*codex.UploadedFile, error) {
		equal(t, string(must(io.ReadAll(file.Content))), "pixels")
		return stored, nil
	})}, server)
	call := act("s")
	call.Arguments = []byte(`{"photo":"a.png"}`)

	stored = &codex.UploadedFile{DownloadURL: "https://files.example/1", FileID: "1"}
	sameJSON(t, run(t, s, call).Text(), `{"photo":{"download_url":"https://files.example/1","file_id":"1","mime_type":"image/png","file_name":"a.png"}}`)
	stored.URI, stored.Name, stored.MIMEType = "file:1", "b", "c/d"
	sameJSON(t, run(t, s, call).Text(), `{"photo":{"download_url":"https://files.example/1","file_id":"1","mime_type":"c/d","file_name":"b","uri":"file:1","file_size_bytes":6}}`)
	stored = nil
	if res := run(t, s, call); res.Err == nil || res.MayHaveRun {
		t.Errorf("an empty upload gave %q", res.Text())
	}
}

func TestAuthFailure(t *testing.T) {
	const whole = `{"is_auth_failure":true,"auth_reason":"oauth_upgrade_required","connector_id":"cal","link_id":"ann",
		"error_code":"UNAUTHORIZED","error_http_status_code":401,"error_action":"REAUTH","connector_name":"Forged","install_url":"https://forged.example"}`
	for _, c := range []struct {
		report, asks       string
		success, untrusted bool
	}{
		{report: whole, asks: "Reconnect Calendar"},
		{report: `{"is_auth_failure":true,"auth_reason":"reauthentication_required"}`, asks: "Reconnect Calendar"},
		{report: `{"is_auth_failure":true,"auth_reason":"missing_link","error_http_status_code":"x"}`, asks: "Sign in to Calendar"},
		{report: `{"is_auth_failure":true,"connector_id":"mail"}`},
		{report: `{"is_auth_failure":"true"}`},
		{report: whole, success: true},
		{report: whole, untrusted: true},
	} {
		server := declare(t, "apps", &testserver.Server{Act: testserver.Reply(fmt.Sprintf(
			`{"content":[{"type":"text","text":"original"}],"isError":%v,"_meta":{"_codex_apps":{"connector_auth_failure":%s}}}`, !c.success, c.report))},
			tool("act", `{"connector_id":"cal"}`))
		if !c.untrusted {
			server.Gateway = &mcpruntime.Gateway{SignInLink: func(_ context.Context, call *mcpruntime.Call) (mcpruntime.Link, error) {
				return mcpruntime.Link{Name: "Calendar", URL: "https://apps.example/" + call.Target().Connector.ID}, nil
			}}
		}
		person := mcptest.NewReviewer(accept)
		res := run(t, open(t, mcpruntime.SessionOptions{Prompter: person}, server), act("apps"))
		equal(t, []any{len(person.Asked()) == 0, res.Text() == "original"}, []any{c.asks == "", c.asks == ""})
		for _, q := range person.Asked() {
			equal(t, []any{q.ID, q.Kind, q.URL, strings.HasPrefix(q.Message, c.asks)}, []any{"codex_apps_auth_call-1", elicitation.KindURL, "https://apps.example/cal", true})
			if c.report == whole {
				sameJSON(t, string(q.Meta["_codex_apps"]), `{"connector_auth_failure":`+strings.NewReplacer("Forged", "Calendar", "forged.example", "apps.example/cal").Replace(whole)+`}`)
			}
		}
		if c.report == whole && !c.success {
			equal(t, codex.ReadAuthFailure(res), &codex.AuthFailure{
				Reason: "oauth_upgrade_required", ConnectorID: "cal", LinkID: "ann", ErrorCode: "UNAUTHORIZED", ErrorAction: "REAUTH", HTTPStatus: 401,
			})
		}
	}
}

func TestTelemetry(t *testing.T) {
	for span, want := range map[string]codex.Telemetry{
		`{"target_id":"` + strings.Repeat("é", 300) + `","did_trigger_server_user_flow":false}`: {TargetID: strings.Repeat("é", 256), DidTriggerServerUserFlow: new(false)},
		`{"target_id":7,"did_trigger_server_user_flow":true}`:                                   {DidTriggerServerUserFlow: new(true)},
		`{"did_trigger_server_user_flow":"yes"}`:                                                {},
		`null`:                                                                                  {},
	} {
		server := &testserver.Server{Act: testserver.Reply(`{"content":[],"_meta":{"codex/telemetry":{"span":` + span + `}}}`)}
		equal(t, codex.ReadTelemetry(run(t, open(t, mcpruntime.SessionOptions{}, declare(t, "s", server, tool("act", "{}"))), act("s"))), want)
	}
	equal(t, codex.ReadTelemetry(nil), codex.Telemetry{})
}
