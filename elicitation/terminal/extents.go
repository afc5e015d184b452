package terminal

import (
	"slices"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

// extentWords holds what the person types for each narrower approval.
var extentWords = map[elicitation.Extent]string{
	elicitation.ExtentArguments: "these arguments",
	elicitation.ExtentFolder:    "folder",
	elicitation.ExtentHost:      "host",
}

// showExtents explains the narrower approvals on offer, and returns their words.
func (d *dialog) showExtents() (words []string) {
	for _, offer := range d.req.Extents {
		word := extentWords[offer.Extent]
		if word == "" {
			continue
		}
		if words = append(words, word); len(words) == 1 {
			d.say("Session and always cover any arguments. These remember less:")
		}
		d.item(word, offer.Label)
	}
	return words
}

// acceptExtent asks how long the narrower approval that a word names should last.
func (d *dialog) acceptExtent(word string) elicitation.Response {
	offer := d.req.Extents[slices.IndexFunc(d.req.Extents, func(o elicitation.ExtentOffer) bool { return extentWords[o.Extent] == word })]
	remember := elicitation.RememberSession
	if slices.Contains(offer.Remember, elicitation.RememberAlways) {
		remember = elicitation.Remember(d.choose("For how long?", "session", "session", "always"))
	}
	return elicitation.Response{Action: elicitation.Accept, Remember: remember, Extent: offer.Extent}
}
