package search

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

var tools = []Document{
	{Name: "list_issues", Description: "List the issues of a repository. To make one, see create_issue; create issue templates too.", Server: "tracker"},
	{Name: "create_issue", Description: "Opens a report.", Server: "tracker"},
	{Name: "getHTTPHeaders", Description: "Inspect a response."},
	{Name: "t1", Title: "Translate text", Description: "Converts between languages."},
	{Name: "t2", Description: "查询城市的天气预报"},
	{Name: "t3", Description: "カレンダーに予定を追加します"},
	{Name: "t4", Connector: "Gmail"},
	{Name: "t5", Plugin: "payroll-suite"},
	{Name: "t6", Context: "Tools for astronomy."},
	{Name: "t6b", Description: "パスワードを変更します"},
	{Name: "t7", Schema: []byte(`{"type":"object","properties":{"zipCode":{"description":"A postal district"},
		"o":{"properties":{"unit":{"enum":["fahrenheit"]}}}}}`)},
	{Name: "delete_file", Description: "Unlinks a path."},
	{Name: "read_file", Description: "Returns the bytes at a path."},
	{Name: "textreport"},
	{Name: "the"},
	{Name: "Read_File"},
	{Name: "t6c", Description: "ヴォイス café"},
}

func TestBestMatch(t *testing.T) {
	x := New(tools)
	for query, want := range map[string]string{
		"create_issue":                  "create_issue",
		"list issues, or create_issue?": "create_issue",
		"Read_File":                     "Read_File",
		"`read_file`":                   "read_file",
		"the":                           "the",
		"listing repositories":          "list_issues",
		"reposit":                       "list_issues",
		"http header":                   "getHTTPHeaders",
		"translation":                   "t1",
		"trasnlate":                     "t1",
		"明天北京天气怎么样":                     "t2",
		"カレンダーの予定":                      "t3",
		"ＧＭＡＩＬ":                         "t4",
		"weather":                       "t2",
		"删除":                            "delete_file",
		"ｶﾚﾝﾀﾞｰ":                        "t3",
		"ファイルを削除":                       "delete_file",
		"ﾊﾟｽﾜｰﾄﾞ":                       "t6b",
		"ｳﾞｫｲｽ":                         "t6c",
		"cafe\u0301":                    "t6c",
		"payroll":                       "t5",
		"astronomy":                     "t6",
		"zip code":                      "t7",
		"postal":                        "t7",
		"fahrenheit":                    "t7",
		"remove a file":                 "delete_file",
		"a text report":                 "textreport",
	} {
		if got := positions(x, query, 1); len(got) != 1 || tools[got[0]].Name != want {
			t.Errorf("%q found %v, want %s", query, got, want)
		}
	}
}

func TestNoMatch(t *testing.T) {
	for _, query := range []string{"", "of a", "xylophone", "object properties", "\xff"} {
		if got := positions(New(tools), query, 8); len(got) != 0 {
			t.Errorf("%q found %v", query, got)
		}
	}
	if len(positions(New(nil), "file", 8))+len(positions(New(tools), "file", 0)) != 0 {
		t.Error("found something in nothing")
	}
}

func TestTiesKeepTheirOrderUnderConcurrentUse(t *testing.T) {
	x := New(slices.Repeat([]Document{{Name: "send_mail", Context: "Mail."}}, 50))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if got := positions(x, "mail", 3); !slices.Equal(got, []int{0, 1, 2}) {
				t.Errorf("got %v", got)
			}
		})
	}
	wg.Wait()
}

func TestOneEditApart(t *testing.T) {
	for other, want := range map[string]bool{"abcd": false, "abd": true, "abcde": true, "axcd": true, "acbd": true, "badc": false, "ab": false} {
		if oneEditApart("abcd", other) != want {
			t.Errorf("%s: want %v", other, want)
		}
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("getHTTPHeaders", "查询 a1B", `{"properties":{"a":{"enum":["b"]}}}`)
	f.Fuzz(func(t *testing.T, name, text, schema string) {
		x := New([]Document{{Description: text}, {Name: name, Context: text, Schema: []byte(schema)}})
		positions(x, text, 2)
		if name != "" && len(name) < maxText && strings.Trim(name, " \t\r\n\"'`") == name {
			if got := positions(x, name, 1); !slices.Equal(got, []int{1}) {
				t.Errorf("its own name found %v", got)
			}
		}
	})
}

func BenchmarkNew(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		docs := make([]Document, n)
		for i := range docs {
			docs[i] = tools[0]
			docs[i].Name, docs[i].Schema = fmt.Sprint("list_issues_", i), tools[10].Schema
			docs[i].Context = fmt.Sprint("The tools of server ", i/50)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				New(docs)
			}
		})
	}
}

// positions searches one index.
func positions(x *Index, query string, limit int) (found []int) {
	for _, hit := range Search([]*Index{x}, query, limit) {
		found = append(found, hit.Document)
	}
	return found
}

func TestSeveralIndexesRankAsOne(t *testing.T) {
	// A name such as this is split only into words that its own index holds.
	tools := slices.DeleteFunc(slices.Clone(tools), func(d Document) bool { return d.Name == "textreport" })
	half := len(tools) / 2
	whole, parts := New(tools), []*Index{New(tools[:half]), New(nil), New(tools[half:])}
	for _, tool := range tools {
		var got []int
		for _, hit := range Search(parts, tool.Description, 8) {
			got = append(got, hit.Index/2*half+hit.Document)
		}
		if want := positions(whole, tool.Description, 8); !slices.Equal(got, want) {
			t.Errorf("%q: got %d, want %d", tool.Description, got, want)
		}
	}
}
