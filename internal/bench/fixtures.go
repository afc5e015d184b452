package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

const (
	smallArguments = `{"city":"Oslo","days":3}`
	smallText      = "Oslo: 4 °C, light rain."
	forecastTool   = `{"name":"forecast","description":"Gives a forecast.","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object",` +
		`"properties":{"city":{"type":"string"},"days":{"type":"integer","minimum":1}},"required":["city"]}}`
	readTool = `{"name":"read","description":"Reads a log.","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object",` +
		`"properties":{"mib":{"type":"integer"}},"required":["mib"]}}`
	fixedTools = 2
)

// bigText returns about mib MiB of 80-byte lines, each with three escapes and
// characters of two and three bytes.
func bigText(mib int) string {
	var b strings.Builder
	for i := 0; b.Len() < mib<<20; i++ {
		fmt.Fprintf(&b, "%07d GET \"/café/items\" took 12 ms, état=prêt, note=完了, all is well\n", i)
	}
	return b.String()
}

func textResult(text string) []byte {
	quoted, _ := json.Marshal(text) // A string cannot fail to encode.
	return fmt.Appendf(nil, `{"resultType":"complete","content":[{"type":"text","text":%s}]}`, quoted)
}

// toolList returns a tools/list result of about 880 bytes a tool. Lists of
// different editions differ in every description, so that no work can be reused.
func toolList(count, edition int) []byte {
	verbs := strings.Fields("list get create update delete search archive export merge assign")
	nouns := strings.Fields("issue invoice customer branch ticket dashboard message calendar document deployment order")
	list := []byte(`{"resultType":"complete","ttlMs":0,"cacheScope":"private","tools":[` + forecastTool + "," + readTool)
	for i := range count {
		verb, noun := verbs[i%len(verbs)], nouns[i%len(nouns)]
		list = fmt.Appendf(list, `,{"name":"%[1]s_%[2]s_%[3]d","title":"%[1]s %[2]s",`+
			`"description":"Use this to %[1]s a %[2]s in workspace w%[3]d (edition %[4]d). It returns the \"%[2]s\" with its owner, labels and history.\nArchived items are left out unless asked for.",`+
			`"inputSchema":{"type":"object","properties":{`+
			`"id":{"type":"string","description":"The id of the %[2]s."},`+
			`"state":{"type":"string","enum":["open","closed","all"],"description":"Which states to include."},`+
			`"labels":{"type":"array","items":{"type":"string"},"description":"Labels that must all be present."},`+
			`"page":{"type":"object","properties":{"size":{"type":"integer","minimum":1,"maximum":100},"after":{"type":"string"}}},`+
			`"since":{"type":"string","format":"date-time","description":"Only what changed after this time."}},`+
			`"required":["id"],"additionalProperties":false},"annotations":{"readOnlyHint":%[5]t,"openWorldHint":true}}`,
			verb, noun, i, edition, i%2 == 0)
	}
	return append(list, "]}"...)
}
