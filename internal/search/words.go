package search

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"
)

const (
	// maxText is how much of any one text is read.
	maxText = 8 << 10
	// maxWord is the longest word, in bytes. Longer runs are hashes or encoded data.
	maxWord = 48
	// minPart is the shortest word that is looked for inside a run-together name.
	minPart = 3
)

func clip(s string) string { return s[:min(len(s), maxText)] }

// class is the part that a character plays in splitting text.
type class int

const (
	separator class = iota
	lowerCase
	upperCase
	digit
	unspaced // of a script in which spaces do not mark off the words
)

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z':
		return lowerCase
	case 'A' <= r && r <= 'Z':
		return upperCase
	case '0' <= r && r <= '9':
		return digit
	case r < utf8.RuneSelf:
		return separator
	case r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai):
		return unspaced
	case unicode.IsUpper(r):
		return upperCase
	case unicode.IsLetter(r) || unicode.IsMark(r):
		return lowerCase
	}
	return separator
}

func isKatakana(r rune) bool { return 'ァ' <= r && r <= 'ヺ' || r == 'ー' }

// eachWord yields the words of text in their own case. A word of mixed case,
// such as GitHub, is yielded in parts and whole.
func eachWord(text string, yield func(string)) {
	text = clip(norm.NFKC.String(clip(text))) // NFKC folds character widths, and may lengthen the text
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch classOf(r) {
		case separator:
			i += size
		case unspaced:
			previous := lastRune(text[:i])
			if classOf(previous) == unspaced {
				yield(text[i-utf8.RuneLen(previous) : i+size])
			}
			// A run of katakana is a borrowed word, which may have a translation.
			if isKatakana(r) && !isKatakana(previous) {
				if end := len(text) - len(strings.TrimLeftFunc(text[i:], isKatakana)); end-i > 2*size {
					yield(text[i:end])
				}
			}
			// A Han character means something alone; a syllable does not.
			if unicode.Is(unicode.Han, r) {
				yield(text[i : i+size])
			}
			i += size
		default:
			i += eachPart(text[i:], yield)
		}
	}
}

func lastRune(s string) rune {
	r, _ := utf8.DecodeLastRuneInString(s)
	return r
}

// eachPart yields the run of letters and digits that starts text, split where
// the case changes or a number begins or ends, and returns its length.
func eachPart(text string, yield func(string)) int {
	start, end, previous := 0, len(text), separator
	for i, r := range text {
		c := classOf(r)
		if c == separator || c == unspaced {
			end = i
			break
		}
		if i > 0 && ((c == digit) != (previous == digit) ||
			c == upperCase && (previous == lowerCase || startsWord(text[i+utf8.RuneLen(r):]))) {
			yield(text[start:i])
			start = i
		}
		previous = c
	}
	yield(text[start:end])
	if start > 0 {
		yield(text[:end])
	}
	return end
}

// startsWord reports whether a capital that is followed by rest begins a word,
// as the S of HTTPServer does and the L of URLs does not.
func startsWord(rest string) bool {
	return len(rest) >= 2 && classOf(rune(rest[0])) == lowerCase && classOf(rune(rest[1])) == lowerCase
}

// termOf returns the form under which a word is indexed, or "" if it is not.
func termOf(word string) string {
	if len(word) < 2 || len(word) > maxWord {
		return ""
	}
	word = strings.ToLower(word)
	if english.IsStopWord(word) && !particles[word] {
		return ""
	}
	if !isLatin(word) {
		return word
	}
	return english.Stem(word, true)
}

// particles are stop words that tell tools apart, as in scroll_up and scroll_down.
var particles = map[string]bool{"up": true, "down": true, "off": true, "out": true}

func isLatin(word string) bool {
	return !strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' })
}

// analyzer numbers the terms of the texts that it is given.
type analyzer struct {
	terms map[string]int32
	words map[string]int32   // the term of each word seen, or -1
	prose map[string]bool    // the lower-case words of the texts given to add
	parts map[string][]int32 // the terms of each word of a name
}

func newAnalyzer() *analyzer {
	return &analyzer{map[string]int32{}, map[string]int32{}, map[string]bool{}, map[string][]int32{}}
}

func (a *analyzer) number(word string) int32 {
	term := termOf(word)
	if term == "" {
		return -1
	}
	id, ok := a.terms[term]
	if !ok {
		id = int32(len(a.terms))
		a.terms[strings.Clone(term)] = id
	}
	return id
}

// add appends the terms of text to dst.
func (a *analyzer) add(dst []int32, text string) []int32 {
	eachWord(text, func(word string) {
		id, ok := a.words[word]
		if !ok {
			id = a.number(word)
			a.words[word] = id
			a.prose[strings.ToLower(word)] = true
		}
		if id >= 0 {
			dst = append(dst, id)
		}
	})
	return dst
}

// addName is add for a name, in which words may be run together.
func (a *analyzer) addName(dst []int32, name string) []int32 {
	eachWord(name, func(word string) {
		ids, ok := a.parts[word]
		if !ok {
			for _, part := range append(a.split(word), word) {
				if id := a.number(part); id >= 0 {
					ids = append(ids, id)
				}
			}
			a.parts[word] = ids
		}
		dst = append(dst, ids...)
	})
	return dst
}

// split finds the known words that make up an unknown one, such as web and
// search in websearch. It prefers long words, and gives up unless they cover
// most of it.
func (a *analyzer) split(word string) []string {
	if len(word) < 2*minPart || len(word) > maxWord || !isLatin(word[1:]) {
		return nil
	}
	if word = strings.ToLower(word); a.prose[word] {
		return nil
	}
	// For word[i:], score[i] is the best sum of squared lengths, and first[i]
	// the length of the word at i, or zero to skip a letter.
	score, first := make([]int, len(word)+1), make([]int, len(word))
	for i := len(word) - 1; i >= 0; i-- {
		score[i] = score[i+1]
		for n := minPart; i+n <= len(word); n++ {
			if s := n*n + score[i+n]; s > score[i] && a.prose[word[i:i+n]] {
				score[i], first[i] = s, n
			}
		}
	}
	var parts []string
	covered := 0
	for i := 0; i < len(word); i += max(1, first[i]) {
		if first[i] > 0 {
			parts = append(parts, word[i:i+first[i]])
			covered += first[i]
		}
	}
	if 2*covered < len(word) {
		return nil
	}
	return parts
}
