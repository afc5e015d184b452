package elicitation_test

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

func TestANarrowApprovalIsNeverWidened(t *testing.T) {
	const session, always = elicitation.RememberSession, elicitation.RememberAlways
	req := &elicitation.Request{
		Kind: elicitation.KindApproval, Remember: []elicitation.Remember{session, always},
		Extents: []elicitation.ExtentOffer{{Extent: elicitation.ExtentFolder, Remember: []elicitation.Remember{session}}},
	}
	for _, c := range []struct {
		remember elicitation.Remember
		extent   elicitation.Extent
		want     string
	}{
		{always, "", "always "},
		{session, elicitation.ExtentFolder, "session folder"},
		{always, elicitation.ExtentFolder, " "},
		{session, elicitation.ExtentHost, " "},
		{"", elicitation.ExtentFolder, " "},
	} {
		got, err := req.Validate(elicitation.Response{Action: elicitation.Accept, Remember: c.remember, Extent: c.extent})
		if err != nil || string(got.Remember)+" "+string(got.Extent) != c.want {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}
