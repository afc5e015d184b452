package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
	"github.com/mcpmoor/mcpmoor/internal/wildcard"
)

// A Condition is a test of one argument. Its key is a dotted path, such as
// "edits.path", which passes through lists. An absent argument matches nothing.
// Get one from [Under], [Glob], [Host], [Regex] or [Equals]: [New] refuses the zero value.
type Condition struct {
	key, matcher, operand string
}

// Equals matches the same JSON value, however it is spelt. A list is compared whole.
func Equals(key string, value json.RawMessage) Condition {
	return Condition{key, "equals", string(value)}
}

// Regex matches a string that the whole expression fits, in the syntax of
// package regexp. In a rule that asks or denies, "." matches a newline too.
func Regex(key, expression string) Condition { return Condition{key, "regex", expression} }

// Glob matches a path or a file: URL. "*" stays within one name, and "**/"
// crosses folders. A relative pattern starts at the Rule's Dir, except that in a
// rule that asks or denies, one that begins with "**/" matches anywhere.
func Glob(key, pattern string) Condition { return Condition{key, "glob", pattern} }

// Under matches a path or a file: URL that is the folder, or lies in it. Links
// in the folder's own path are followed once, by [New].
func Under(key, folder string) Condition { return Condition{key, "under", folder} }

// Host matches a URL whose host fits a pattern with "*", in any letter case and
// on any port. "*.example.com" leaves out example.com itself.
func Host(key, pattern string) Condition { return Condition{key, "host", pattern} }

// condition is a Condition that is ready to match.
type condition struct {
	Condition
	subject subject
	// restricts is set in a rule that asks or denies, where doubt is a match.
	restricts bool
	fits      func(text string) bool
	// folders holds the names that a path's folder had when it was compiled.
	folders []string
	// affixes is for the index: a text that fits has at least one of them.
	affixes []affix
}

func (c Condition) compile(dir string, restricts bool) (*condition, error) {
	if slices.Contains(strings.Split(c.key, "."), "") {
		return nil, errors.New("its key, or a part between dots, is empty")
	}
	compiled := &condition{Condition: c, subject: subject{key: c.key}, restricts: restricts}
	var err error
	switch c.matcher {
	case "equals":
		err = compiled.asEquals()
	case "regex":
		err = compiled.asRegex()
	case "host":
		err = compiled.asHost()
	default:
		err = compiled.asPath(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("%q %w", c.matcher, err)
	}
	return compiled, nil
}

// holds is where doubt counts against the call.
func (c *condition) holds(v *values) bool {
	if c.restricts {
		return v.unreadable || slices.ContainsFunc(v.texts, c.fits) || slices.ContainsFunc(v.aliases, c.fits)
	}
	return !v.unreadable && !v.missing && len(v.texts) > 0 && !slices.ContainsFunc(v.texts, func(text string) bool { return !c.fits(text) })
}

func (c *condition) asEquals() error {
	value := json.RawMessage(c.operand)
	if !json.Valid(value) {
		return errors.New("is not JSON")
	}
	if c.subject.kind = jsonValue; rawjson.IsArray(value) {
		c.subject.kind = jsonList
	}
	wanted := []string{string(rawjson.Canonical(value))}
	if folded, ok := foldKeys(value); ok && c.restricts {
		wanted = append(wanted, folded)
	}
	c.fits = func(text string) bool { return slices.Contains(wanted, text) }
	for _, text := range wanted {
		c.affixes = append(c.affixes, affix{text: text})
	}
	return nil
}

func (c *condition) asRegex() error {
	flags := ""
	if c.restricts {
		flags = "s"
	}
	// It is compiled alone first, so that a stray bracket cannot close the group around it.
	re, err := regexp.Compile(c.operand)
	if err == nil {
		prefix, _ := re.LiteralPrefix()
		c.affixes = []affix{{text: prefix}}
		re, err = regexp.Compile(`\A(?` + flags + `:` + c.operand + `)\z`)
	}
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return fmt.Errorf("cannot be compiled: %s", fault.Code)
	}
	c.subject.kind, c.fits = plainText, re.MatchString
	return err
}

func (c *condition) asHost() error {
	host, ok := toolargs.Host(strings.ReplaceAll(strings.Trim(c.operand, "[]"), "*", "x"))
	if !ok {
		return errors.New("must be a name in ASCII or an address, with no scheme, port or path")
	}
	pattern := host
	if strings.Contains(c.operand, "*") {
		pattern = strings.TrimSuffix(strings.ToLower(c.operand), ".")
	}
	// Anybody can have a name that begins with "10.".
	addressesOnly := !c.restricts && strings.Trim(pattern, "*") != "" && strings.Trim(pattern, "0123456789.*") == ""
	c.subject.kind = urlHost
	c.affixes = []affix{{text: pattern[strings.LastIndexByte(pattern, '*')+1:], suffix: true}}
	c.fits = func(host string) bool { return wildcard.Match(pattern, host) && (!addressesOnly || isAddress(host)) }
	return nil
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
