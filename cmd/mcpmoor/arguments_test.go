package main

import (
	"strings"
	"testing"
)

func TestPairsAreTypedByTheSchema(t *testing.T) {
	const input = `{"properties":{
		"s":{"type":"string"}, "same":{"$ref":"#/properties/s"}, "n":{"$ref":"#/$defs/n"}, "loop":{"$ref":"#/properties/loop"},
		"b":{"anyOf":[{"type":"boolean"},{"type":"null"}]}, "u":{"type":["integer","string"]}, "branch":{"$ref":"#/properties/b/anyOf/0"},
		"l":{"type":"array","items":{"type":"string"}}, "e":{"enum":["1",2]}, "open":{"type":"integer","nullable":true},
		"tuple":{"type":"array","prefixItems":[{"type":"string"},{"type":"integer"}]},
		"to":{"anyOf":[{"$ref":"#/$defs/address"},{"type":"null"}]}, "to.name":{"type":"string"},
		"map":{"type":"object","additionalProperties":{"type":"string"},"patternProperties":{"^n":{"type":"number"}}}
	},"$defs":{"n":{"type":"integer"},"address":{"type":"object","properties":{"zip":{"type":"string"},"next":{"$ref":"#/$defs/address"}}}}}`
	for pairs, want := range map[string]string{
		"s=007 n=9007199254740993 b=null":  `{"b":null,"n":9007199254740993,"s":"007"}`,
		"s=true e=1 other=2 l=1":           `{"e":"1","l":["1"],"other":2,"s":"true"}`,
		`l=a l=b=c l:=1 s:=1`:              `{"l":["a","b=c",1],"s":1}`,
		`l=["x"] s= e=2 open=null`:         `{"e":2,"l":["x"],"open":null,"s":""}`,
		"same=1 loop=1 tuple=1 tuple=2":    `{"loop":1,"same":"1","tuple":["1",2]}`,
		"u=3":                              `{"u":3}`,
		"u=1.10":                           `{"u":"1.10"}`,
		"to.zip=1 to.next.zip=2 to.name=3": `{"to":{"next":{"zip":"2"},"zip":"1"},"to.name":"3"}`,
		"map.a.b=1 map.n=2 s.x=3":          `{"map":{"a.b":"1","n":2},"s.x":3}`,
		"n=many":                           "n takes a value of type integer",
		"branch=1":                         "branch takes a value of type boolean",
		"to.next=1":                        "to.next takes a value of type object",
		"s=a s=b":                          "s is given twice, and is not a list",
		"n:=1 n:=2":                        "n is given twice, and is not a list",
		"to={} to.zip=1":                   "to is given both whole and in parts",
		"s:=x":                             "s:= takes JSON",
		"s=Jos\xe9":                        "s is not UTF-8",
	} {
		got, err := typedArguments([]byte(input), strings.Fields(pairs))
		if err != nil {
			got = []byte(err.Error())
		}
		equal(t, string(got), want)
	}
}

func TestPairsAreToldFromJSON(t *testing.T) {
	for operand, want := range map[string]bool{`a={"b":1}`: true, "ids[]=1": true, `{"a":"b=c"}`: false, `["="]`: false, "=1": false, ":=1": false, "-": false} {
		equal(t, isPair(operand), want)
	}
}

func TestPairsAreTypedForAToolThatTheCacheLacks(t *testing.T) {
	for _, args := range [][]string{{"call", "mcp__s__echo"}, {"call", "echo", "--server", "s"}} {
		t.Run(args[1], func(t *testing.T) {
			l, _ := labWith(t, "gains a tool")
			l.run(0, "tools", "--refresh")
			out, _ := l.run(0, append(args, "zip=12345", "--yes")...)
			equal(t, out, `{"zip":"12345"}`+"\n")
		})
	}
}
