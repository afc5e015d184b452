package skills_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
	"github.com/mcpmoor/mcpmoor/mcpruntime/skills"
)

func ExampleInstaller() {
	docs := mcp.NewServer(&mcp.Implementation{Name: "docs"}, nil)
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return docs }, nil))
	defer site.Close()
	dir := must(os.MkdirTemp("", "skills"))
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "config.toml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		log.Fatal(err)
	}
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := must(m.NewSession(ctx, &mcpruntime.SessionOptions{Policy: mcpruntime.Policy{FullAccess: true}}))

	installer, err := skills.NewInstaller(s, &skills.InstallerOptions{
		ConfigPath: path,
		Servers: func(context.Context) ([]mcpruntime.Server, error) {
			loaded, err := config.Load(nil, path)
			if err != nil {
				return nil, err
			}
			return loaded.Servers, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	outcomes, err := installer.Install(ctx, []skills.Dependency{{Skill: "report", Type: "mcp", Value: "docs", URL: site.URL}})
	if err != nil {
		log.Fatal(err)
	}
	for _, o := range outcomes {
		fmt.Println(o.Dependency.Value, o.Status, o.Err)
	}
	// Output: docs installed <nil>
}

func ExampleLoad() {
	ctx, m := context.Background(), mcpruntime.NewManager(nil)
	defer m.Close()
	s := must(m.NewSession(ctx, &mcpruntime.SessionOptions{
		Servers: []mcpruntime.Server{{Name: "billing", Stdio: &mcpruntime.Stdio{Command: "billing-server"}}},
	}))

	listed, err := skills.List(ctx, s, "billing")
	if err != nil {
		log.Fatal(err)
	}
	for _, skill := range listed {
		if skill.Name == "refunds" {
			loaded, err := skills.Load(ctx, s, &skill, nil)
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(loaded.Text)
		}
	}
}
