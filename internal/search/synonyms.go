package search

// synonyms maps a term to the others that tool authors use for the same thing.
var synonyms = relate(
	"get fetch retrieve obtain read",
	"search find query lookup discover",
	"list enumerate",
	"show display view",
	"create make new add generate",
	"update edit modify change",
	"delete remove erase",
	"write save store",
	"run execute invoke",
	"start launch begin",
	"stop cancel kill terminate",
	"send post",
	"convert transform",
	"calculate compute",
	"check verify validate",
	"copy duplicate clone",
	"directory folder dir",
	"image picture photo",
	"chart graph plot diagram",
	"document doc",
	"email mail",
	"database db",
	"website site webpage",
	"url link",
	"issue ticket bug",
	"latest recent newest",
)

func relate(groups ...string) map[string][]string {
	related := map[string][]string{}
	for _, group := range groups {
		terms := queryTerms(group)
		for _, term := range terms {
			for _, other := range terms {
				if other != term {
					related[term] = append(related[term], other)
				}
			}
		}
	}
	return related
}
