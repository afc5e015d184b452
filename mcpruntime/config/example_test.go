package config_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

func ExampleLoad() {
	cfg, err := config.Load(&config.Options{Env: config.OSEnvironment()}, "testdata/mcp.json")
	if err != nil {
		log.Fatal(err) // FILE:LINE: what is wrong
	}
	for _, problem := range cfg.Problems {
		fmt.Println(problem)
	}
	options := &mcpruntime.SessionOptions{Servers: cfg.Servers}
	fmt.Println(len(options.Servers), "servers")
	// Output:
	// testdata/mcp.json:6: server "docs": unknown key "tool_timout_sec"; did you mean "tool_timeout_sec"?
	// 2 servers
}

func ExampleConfig_Describe() {
	cfg, err := config.Load(nil, "testdata/mcp.json")
	if err != nil {
		log.Fatal(err)
	}
	for _, description := range cfg.Describe() {
		fmt.Println(description)
	}
	// Output:
	// docs
	//   from: testdata/mcp.json
	//   http: https://example.com/mcp?***
	// files
	//   from: testdata/mcp.json
	//   stdio: npx -y @modelcontextprotocol/server-filesystem .
	//   env: LOG_LEVEL=***
}

func ExampleResolve() {
	pluginFiles := fstest.MapFS{".mcp.json": {Data: []byte(`{"notes": {"command": "notes-server"}}`)}}
	ctx, signedIn := context.Background(), true

	base, err := config.Resolve(nil, config.Layers{
		Plugins: []config.Plugin{{ID: "notes", FS: pluginFiles, Root: "/opt/notes", Confined: true}},
		Files:   []config.File{{Path: "testdata/mcp.json"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	// For each Session:
	cfg, err := base.With(ctx, config.Contributor{ID: "hosted", Contribute: func(context.Context) (config.Contribution, error) {
		if !signedIn {
			return config.Contribution{Remove: []string{"apps"}}, nil
		}
		apps := mcpruntime.Server{Name: "apps", HTTP: &mcpruntime.HTTP{URL: "https://apps.example.com/mcp"}, Gateway: base.Gateway}
		return config.Contribution{Set: []mcpruntime.Server{apps}}, nil
	}})
	if err != nil {
		log.Fatal(err)
	}
	for _, server := range cfg.Servers {
		fmt.Printf("%s %q %q\n", server.Name, server.Source.PluginID, server.Source.Contributor)
	}
	// Output:
	// apps "" "hosted"
	// docs "" ""
	// files "" ""
	// notes "notes" ""
}

func ExampleAdd() {
	dir, err := os.MkdirTemp("", "config")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "config.toml")

	err = config.Add(ctx, path, config.Entry{Name: "docs", URL: "https://example.com/mcp", BearerTokenEnvVar: "DOCS_TOKEN"})
	if err != nil {
		log.Fatal(err)
	}
	written, _ := os.ReadFile(path)
	fmt.Print(string(written))
	// Output:
	// [mcp_servers.docs]
	// url = "https://example.com/mcp"
	// bearer_token_env_var = "DOCS_TOKEN"
}
