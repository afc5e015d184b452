package toolnames_test

import (
	"fmt"

	"github.com/mcpmoor/mcpmoor/toolnames"
)

func ExampleNormalizer() {
	ids := []toolnames.ID{
		{Server: "my_srv", Tool: "get-item"},
		{Server: "docs", Tool: "search.pages"},
	}
	routes := map[string]toolnames.ID{}
	for i, name := range (toolnames.Normalizer{}).Names(ids) {
		routes[name.String()] = ids[i]
		fmt.Println(name)
	}
	fmt.Println(routes["mcp__my_srv__get-item"].Tool)
	// Output:
	// mcp__my_srv__get-item
	// mcp__docs__search_pages_stbngvpjfn
	// get-item
}

func ExampleNormalizer_codex() {
	codex := toolnames.Normalizer{Scheme: toolnames.SchemeCodex}
	name := codex.Names([]toolnames.ID{{Server: "my-docs", Tool: "search.pages"}})[0]
	fmt.Println(name.Namespace, name.Name)
	// Output: mcp__my_docs search_pages
}
