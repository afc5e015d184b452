package schemafit

import (
	"strings"
	"testing"
)

func TestLimitsRefuseJustPastTheirEdge(t *testing.T) {
	text := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for reason, c := range map[string]struct {
		rules  *Rules
		limit  int
		schema func(n int) string
	}{
		"over the limit":     {OpenAI, 4 << 20, func(n int) string { return "{}" + strings.Repeat(" ", n-2) }},
		"1,000 enum values":  {OpenAIStrict, 1000, func(n int) string { return withX(`{"enum":[` + each(n, "%d") + `]}`) }},
		"10 levels":          {OpenAIStrict, 10, func(n int) string { return nest(n, `{"properties":{"a":`, `{"type":"string"}`, `}}`) }},
		"5,000 properties":   {OpenAIStrict, 5000, func(n int) string { return `{"properties":{` + each(n, `"p%d":{"type":"string"}`) + `}}` }},
		"120,000 characters": {OpenAIStrict, 120_000, func(n int) string { return withX(`{"const":` + text(n-len("x")) + `}`) }},
		"over 250 values":    {OpenAIStrict, 250, func(n int) string { return withX(`{"enum":[` + each(n, `"%070d"`) + `]}`) }},
		"15,000 characters": {OpenAIStrict, 15_000, func(n int) string {
			return withX(`{"enum":[` + each(250, `"%04d"`) + "," + text(n-250*4) + `]}`)
		}},
		"nested too deeply": {AnthropicStrict, 32, func(n int) string { return nest(n, `{"properties":{"a":`, `{"type":"string"}`, `}}`) }},
	} {
		if _, err := new(Workspace).Rewrite([]byte(c.schema(c.limit)), c.rules); err != nil {
			t.Errorf("%s: at the limit: %v", reason, err)
		}
		if _, err := new(Workspace).Rewrite([]byte(c.schema(c.limit+1)), c.rules); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: past the limit: %v", reason, err)
		}
	}
}

func TestKeyIsRenamedPast64Bytes(t *testing.T) {
	for n, renamed := range map[int]bool{64: false, 65: true} {
		res, err := new(Workspace).Rewrite([]byte(`{"properties":{"`+strings.Repeat("k", n)+`":{}}}`), Anthropic)
		if err != nil || (res.Restore != nil) != renamed {
			t.Errorf("%d bytes: %+v, %v", n, res, err)
		}
	}
}

func TestExpansionStopsAtItsBudget(t *testing.T) {
	const references, size = 40, 10_000
	text := strings.Repeat("x", size)
	source := `{"properties":{` + each(references, `"p%d":{"$ref":"#/$defs/A"}`) + `},"$defs":{"A":{"description":"` + text + `"}}}`
	// An expansion that begins within the budget is finished.
	for budget, want := range map[int]int{references * size: references, (references - 1) * size: references - 1} {
		padded := source + strings.Repeat(" ", (budget-32<<10)/8-len(source))
		res, err := new(Workspace).Rewrite([]byte(padded), Bedrock)
		if err != nil {
			t.Fatal(err)
		}
		expanded, kept := strings.Count(string(res.Schema), text), len(parse(res.Schema).get("properties").keys)
		noted := strings.Contains(strings.Join(res.Notes, "\n"), "too large")
		if expanded != want || kept != references || noted != (want < references) {
			t.Errorf("a budget of %d: %d of %d properties expanded, want %d of %d; notes %q", budget, expanded, kept, want, references, res.Notes)
		}
	}
}
