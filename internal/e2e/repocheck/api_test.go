package repocheck

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new exports to api/mcpmoor.txt")

// exports returns one line for each thing that a user's program can depend on.
func exports(t *testing.T, qualify types.Qualifier) []string {
	t.Helper()
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(find(t, path).Export) })
	var lines []string
	for _, p := range packages(t) {
		if !p.public() {
			continue
		}
		loaded, err := imports.Import(p.ImportPath)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range loaded.Scope().Names() {
			if object := loaded.Scope().Lookup(name); object.Exported() {
				for _, feature := range features(object, qualify) {
					lines = append(lines, p.short()+": "+feature)
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func features(object types.Object, qualify types.Qualifier) []string {
	show := func(t types.Type) string { return types.TypeString(unnamed(t), qualify) }
	name := object.Name()
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, show(o.Type()), o.Val().ExactString())}
	case *types.Var, *types.Func:
		return []string{fmt.Sprintf("%s %s", name, show(o.Type()))}
	case *types.TypeName:
		if o.IsAlias() {
			return []string{fmt.Sprintf("type %s = %s", name, show(types.Unalias(o.Type())))}
		}
	}

	var lines []string
	switch under := object.Type().Underlying().(type) {
	case *types.Struct:
		lines = append(lines, "type "+name+" struct")
		// A program may use it with ==, or as a map's key. One without fields to show is used by pointer.
		if types.Comparable(under) && slices.ContainsFunc(slices.Collect(under.Fields()), (*types.Var).Exported) {
			lines = append(lines, "type "+name+" is comparable")
		}
		for i := range under.NumFields() {
			if field := under.Field(i); field.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("type %s struct, %s %s %s", name, field.Name(), show(field.Type()), under.Tag(i))))
			}
		}
	case *types.Interface: // All on one line: a new method breaks every implementation.
		var methods []string
		for m := range under.Methods() {
			methods = append(methods, m.Name()+" "+show(m.Type()))
		}
		return []string{fmt.Sprintf("type %s interface { %s }", name, strings.Join(methods, "; "))}
	default:
		lines = append(lines, fmt.Sprintf("type %s %s", name, show(under)))
	}
	byValue := types.NewMethodSet(object.Type())
	for m := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method := m.Obj(); method.Exported() {
			receiver := "*" + name
			if byValue.Lookup(method.Pkg(), method.Name()) != nil {
				receiver = name
			}
			lines = append(lines, fmt.Sprintf("(%s).%s %s", receiver, method.Name(), show(method.Type())))
		}
	}
	return lines
}

// unnamed drops a function's parameter names, which no caller depends on.
func unnamed(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok || signature.TypeParams() != nil {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(signature.Params()), strip(signature.Results()), signature.Variadic())
}

func TestTheExportedAPIIsAsListed(t *testing.T) {
	path := filepath.Join(root, "api", "mcpmoor.txt")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	current := exports(t, (*types.Package).Name)
	for _, line := range promised {
		if !slices.Contains(current, line) {
			t.Errorf("removed or changed, which breaks users' programs: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range current {
		if !slices.Contains(promised, line) {
			t.Errorf("newly exported; if it is to be kept for good, run this test with -update: %s", line)
		}
	}
}

func TestSignaturesHoldOnlyOurTypesAndTheSDKs(t *testing.T) {
	foreign := regexp.MustCompile(`[a-z][a-z.]*\.[a-z]+/[\w/.-]+`)
	adapters := map[string]string{"cache/redisstore": "github.com/redis/", "mcpruntime/otelmcp": "go.opentelemetry.io/"}
	for _, line := range exports(t, (*types.Package).Path) {
		owner, feature, _ := strings.Cut(line, ": ")
		feature, _, _ = strings.Cut(feature, `"`) // A constant's value is no type.
		for _, name := range foreign.FindAllString(feature, -1) {
			ours := strings.HasPrefix(name, module+"/") && !strings.Contains(name, "/internal/")
			sdk := strings.HasPrefix(name, "github.com/modelcontextprotocol/go-sdk/") && !strings.HasSuffix(name, ".ClientSession")
			if adapted, ok := adapters[owner]; !ours && !sdk && (!ok || !strings.HasPrefix(name, adapted)) {
				t.Errorf("%s exposes %s", line, name)
			}
		}
	}
}
