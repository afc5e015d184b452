package elicitation

import "slices"

// Extent says which calls a remembered approval covers. The empty value means
// every call of the tool.
type Extent string

// The narrower extents that an approval may offer. More may be added.
const (
	// ExtentArguments covers the calls with the same arguments.
	ExtentArguments Extent = "arguments"
	// ExtentFolder covers the calls whose paths are all in one folder, apart from
	// its hidden files. If the call has URLs too, they must stay on their host.
	ExtentFolder Extent = "folder"
	// ExtentHost covers the calls whose URLs are all on one host and port.
	ExtentHost Extent = "host"
)

// An ExtentOffer is a way to have less than the whole tool remembered.
type ExtentOffer struct {
	// Extent is what an answer sets to take the offer.
	Extent Extent
	// Label says what it covers, as in `with path in "/src"`. It quotes the
	// call's arguments, so escape it.
	Label string
	// Remember lists how long it can last.
	Remember []Remember
}

// honoured returns r without a choice that was not offered. A narrow approval
// that cannot be kept counts once, and never for the whole tool.
func (req *Request) honoured(r Response) Response {
	offered := req.Remember
	if r.Extent != "" {
		offered = nil
		if i := slices.IndexFunc(req.Extents, func(o ExtentOffer) bool { return o.Extent == r.Extent }); i >= 0 {
			offered = req.Extents[i].Remember
		}
	}
	if r.Action != Accept || !slices.Contains(offered, r.Remember) {
		r.Remember, r.Extent = "", ""
	}
	return r
}
