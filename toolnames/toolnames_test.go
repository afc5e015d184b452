package toolnames

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func id(server, tool string) ID { return ID{Server: server, Tool: tool} }

func gmail(tool string) ID {
	return ID{Server: "apps", Tool: tool, ConnectorID: "connector_1", ConnectorName: "Gmail"}
}

func one(n Normalizer, id ID) Name { return n.Names([]ID{id})[0] }

// TestGolden holds the names that stored transcripts depend on. Lines may be
// added to the file, and never changed.
func TestGolden(t *testing.T) {
	long := strings.Repeat("x", 90)
	ids := []ID{
		id("my_srv", "get-item"), id("my.srv", "get-item"), id("my-srv", "get-item"), id("1x", "ping"),
		id("docs", "search.pages"), id("docs", "search_pages"), id("docs", "search pages"), id("docs", "Search_Pages"),
		id("docs", "читать"), id("docs", "写入"), id("文档", "read"), id("docs", "\xff"), id("", ""),
		id("a", "b__c"), id("a__b", "c"), id("a_", "b"), id("a", "_b"), id("a", "bc"), id("ab", "c"), id("mcp__a", "d"),
		id("docs", long+"1"), id("docs", long+"2"), id(long, "ping"), id(long, long), id(long[:50], "ping"), id(long[:50], "get.item"),
		id("docs", "get_bcdfghjklm"), id("docs", "list_repository"), id("docs", "report_1700000000"),
		gmail("gmail_search"), gmail("Gmail.search"), gmail("search"), gmail("gmail"), gmail("connector_1_send"), gmail("gmailish"),
		{Server: "apps", Tool: "google_drive_fetch", ConnectorID: "connector_2", ConnectorName: "Google Drive"},
		{Server: "apps", Tool: "fetch", ConnectorID: "connector_3"},
		{Server: "apps", Tool: "fetch", ConnectorID: "connector_4", ConnectorName: "日历"},
	}
	var b strings.Builder
	for _, n := range []Normalizer{{}, {NoPrefix: true}, {Prefix: "x-", MaxLength: 32}, {Scheme: SchemeCodex}, {Scheme: SchemeCodex, NoPrefix: true, MaxLength: 64}} {
		fmt.Fprintf(&b, "# {Scheme:%s Prefix:%s NoPrefix:%t MaxLength:%d}\n", n.Scheme, n.Prefix, n.NoPrefix, n.MaxLength)
		for i, name := range n.Names(ids) {
			fmt.Fprintf(&b, "%+q\t%s\t%s\t%s\n", ids[i], name.Namespace, name.Name, name)
		}
	}
	const path = "testdata/names.golden"
	if *update {
		if err := os.WriteFile(path, []byte(b.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r\n", "\n"), b.String()); diff != "" {
		t.Errorf("names changed (-promised +got):\n%s", diff)
	}
}

func TestCodexNames(t *testing.T) {
	x := strings.Repeat("x", 130)
	for _, c := range []struct {
		ids  []ID
		want []string
	}{
		// These five are names that Codex 0.177.3 gives.
		{[]ID{id("my-docs", "search.pages")}, []string{"mcp__my_docs search_pages"}},
		{[]ID{id("my-srv", "ping"), id("my_srv", "ping")}, []string{"mcp__my_srv_b0fadbc4a6d3 ping", "mcp__my_srv_96cc9a66e3ef ping"}},
		{[]ID{id("fs", "read-file"), id("fs", "read_file")}, []string{"mcp__fs read_file_29bd9c8afb58", "mcp__fs read_file_b6c21daaef54"}},
		{[]ID{id("srv", x)}, []string{"mcp__srv " + x[:105] + "_b1c3650d1650"}},
		{[]ID{id("a", "bc"), id("ab", "c")}, []string{"mcp__a bc", "mcp__ab c_147906af845b"}},

		{[]ID{id("a", "b"), id("a", "b")}, []string{"mcp__a b", "mcp__a b"}},
		{[]ID{id("mcp__a", "写入"), id("", "")}, []string{"mcp__a __", "mcp___ _"}},
		{[]ID{gmail("Gmail Search"), gmail("connector-1.send"), gmail("gmail")}, []string{"mcp__apps__gmail _search", "mcp__apps__gmail _send", "mcp__apps__gmail gmail"}},
		{[]ID{id(x, "t")}, []string{"mcp__" + x[:108] + " " + codexHash(x+"\x00"+x+"\x00\x00t\x00t")}},
		{[]ID{id("a__", "t"), id("a..", "t")}, []string{"mcp__a" + codexHash("a__\x00a__\x00") + "__ t", "mcp__a" + codexHash("a..\x00a..\x00") + "__ t"}},
		{[]ID{id("a", "bc"), id("a", "bc_147906af845b"), id("ab", "c")}, []string{"mcp__a bc", "mcp__a bc_147906af845b", "mcp__ab c" + codexHash("ab\x00ab\x00\x00c\x00c\x001")}},
	} {
		var got []string
		for _, name := range (Normalizer{Scheme: SchemeCodex}).Names(c.ids) {
			got = append(got, name.Namespace+" "+name.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q:\n got %q\nwant %q", c.ids, got, c.want)
		}
	}
}

func TestCodexPairsWithOneFlatForm(t *testing.T) {
	names := Normalizer{Scheme: SchemeCodex}.Names([]ID{id("a", "b__c"), id("a__b", "c")})
	if names[0].flat != "mcp__a__b__c" || names[1].flat == names[0].flat || names[1].Namespace != "mcp__a__b" || names[1].Name != "c" {
		t.Errorf("got %#v", names)
	}
}

func TestConnectorsHaveTheirOwnNamespace(t *testing.T) {
	twin := gmail("gmail_search")
	twin.ConnectorID = "connector_9"
	names := Normalizer{}.Names([]ID{gmail("gmail_search"), gmail("Gmail.send"), twin})
	if !strings.HasPrefix(names[0].Namespace, "mcp__apps__gmail_") || names[0].Name != "search" {
		t.Errorf("got %#v", names[0])
	}
	if names[1].Namespace != names[0].Namespace || !strings.HasPrefix(names[1].Name, "send_") || names[2].Namespace == names[0].Namespace {
		t.Errorf("got %#v", names)
	}
}

func TestHashCollisionStillGivesDistinctNames(t *testing.T) {
	weak := stable{prefix: "mcp__", limit: 64, digest: func(_ ID, attempt int) uint64 { return uint64(attempt) }}
	names := weak.names([]ID{id("s", "a/b"), id("s", "a.b"), id("s", "a b"), id("s", "a.b")})
	got := []string{names[0].Name, names[1].Name, names[2].Name, names[3].Name}
	if want := []string{"a_b_bdbbbbbbbb", "a_b_bcbbbbbbbb", "a_b_bbbbbbbbbb", "a_b_bcbbbbbbbb"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestValidate(t *testing.T) {
	for n, want := range map[*Normalizer]string{
		{Scheme: "short"}:                 "unknown scheme",
		{Prefix: "x_", NoPrefix: true}:    "both",
		{Prefix: "1_"}:                    "start with a letter",
		{Prefix: "a."}:                    "only ASCII",
		{MaxLength: 30}:                   "at least 31",
		{MaxLength: -1}:                   "at least 31",
		{Prefix: strings.Repeat("p", 39)}: "at least 65",
	} {
		if err := n.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", n, err, want)
		}
		if got := one(*n, id("a", "b")).String(); got != "mcp__a__b" {
			t.Errorf("%+v gave %q, want the default name", n, got)
		}
	}
}

func TestStringJoinsTheParts(t *testing.T) {
	for name, want := range map[Name]string{{Namespace: "a", Name: "b"}: "a__b", {Name: "b"}: "b"} {
		if name.String() != want {
			t.Errorf("%#v = %q, want %q", name, name, want)
		}
	}
}

func BenchmarkNames1000(b *testing.B) {
	for _, c := range []struct {
		name, tool string
		n          Normalizer
	}{{"plain", "list_items_%d", Normalizer{}}, {"hashed", "list.items.%d", Normalizer{}}, {"codex", "list_items_%d", Normalizer{Scheme: SchemeCodex}}} {
		ids := make([]ID, 1000)
		for i := range ids {
			ids[i] = id(fmt.Sprint("server", i/50), fmt.Sprintf(c.tool, i))
		}
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.n.Names(ids)
			}
		})
	}
}
