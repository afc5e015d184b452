package redisstore

import (
	"bytes"
	"errors"
)

// header is the first line of every value. Later formats keep its shape, and
// raise the number.
const header = "mcpmoor/1\n"

// luaNewer is the scripts' test for what [payload] calls ErrNewerFormat.
const luaNewer = `
local function newer(value)
	local version = value and string.match(value, '^mcpmoor/([1-9]%d*)\n')
	return version and version ~= '1'
end
`

var errDamaged = errors.New("damaged, or not written for this Redis key")

func withHeader(payload []byte) []byte { return append([]byte(header), payload...) }

// payload returns what follows the header of a stored value.
func payload(stored []byte) ([]byte, error) {
	if rest, ok := bytes.CutPrefix(stored, []byte(header)); ok {
		return rest, nil
	}
	line, _, whole := bytes.Cut(stored, []byte("\n"))
	version, ours := bytes.CutPrefix(line, []byte("mcpmoor/"))
	if whole && ours && len(version) > 0 && version[0] != '0' && len(bytes.Trim(version, "0123456789")) == 0 {
		return nil, ErrNewerFormat
	}
	return nil, errDamaged
}
