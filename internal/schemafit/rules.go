package schemafit

import "strings"

// Rules says what one provider accepts in one mode. The zero Rules accept all of
// JSON Schema 2020-12 under a root that is a plain object.
type Rules struct {
	// keywords, rootKeywords and formats are those accepted. Nil means all.
	keywords, rootKeywords, formats set
	references                      referenceRule
	// keyPunctuation, if set, limits property names to 64 ASCII letters, digits
	// and these. With keyLetterFirst a digit may not come first.
	keyPunctuation string
	keyLetterFirst bool
	// needsItems says that every array has items, and not as a boolean.
	needsItems bool
	// typed says that every schema has either a type or an anyOf, and that
	// patterns are regular expressions without backtracking or word boundaries.
	typed bool
	// openAPI says that a type is single, null is spelled nullable, and enums
	// hold strings that are not empty.
	openAPI bool
	// enumKinds are the kinds of value that an enum may hold. Nil means all.
	enumKinds set
	// oneTypeEnums says that an enum or a const stands beside a single type.
	oneTypeEnums bool
	// plainLiterals says that no name or listed value has a quotation mark or a newline.
	plainLiterals bool
	// portablePatterns says that patterns are compiled, by Python.
	portablePatterns bool
	// strict says that every object is closed and no value is unconstrained.
	strict bool
	// allRequired says that an optional property is a required one that may be null.
	allRequired bool
	// smallMinItems says that minItems is 0 or 1.
	smallMinItems bool
	// limits, if set, returns why a schema of this size is refused, or "".
	limits func(Usage) string
}

// referenceRule says which references a provider follows. The rest are expanded.
type referenceRule int

const (
	allReferences referenceRule = iota
	// recursiveReferences are kept only where expanding would not end.
	recursiveReferences
	// optionalRecursiveReferences are the same, below an optional property.
	optionalRecursiveReferences
	noReferences
)

// Usage counts what strict modes limit.
type Usage struct {
	// Optional and Unions count properties that are optional, and that have
	// several types or alternatives.
	Optional, Unions int

	properties, levels, enumValues, characters int
	// longEnum is the most characters in an enum of over 250 values.
	longEnum int
}

type set map[string]bool

func setOf(words string) set {
	s := set{}
	for word := range strings.FieldsSeq(words) {
		s[word] = true
	}
	return s
}

func (s set) allows(word string) bool { return s == nil || s[word] }

const (
	commonKeywords = "type title description properties required items enum anyOf format minItems "
	strictFormats  = "date-time time date duration email hostname ipv4 ipv6 uuid "
	scalarKinds    = "string number boolean null"
)

// The rules of each provider.
var (
	OpenAI = &Rules{needsItems: true, portablePatterns: true}

	OpenAIStrict = &Rules{
		keywords: setOf(commonKeywords + "additionalProperties const pattern multipleOf minimum maximum " +
			"exclusiveMinimum exclusiveMaximum maxItems minLength maxLength"),
		formats:    setOf(strictFormats),
		enumKinds:  setOf(scalarKinds),
		references: recursiveReferences,
		needsItems: true, typed: true, strict: true, allRequired: true, plainLiterals: true,
		limits: openAILimits,
	}

	Anthropic = &Rules{keyPunctuation: "_.-"}

	AnthropicStrict = &Rules{
		keywords:       setOf(commonKeywords + "additionalProperties const pattern default"),
		formats:        setOf(strictFormats + "uri"),
		enumKinds:      setOf(scalarKinds),
		references:     noReferences,
		keyPunctuation: "_.-",
		needsItems:     true, typed: true, strict: true, smallMinItems: true, oneTypeEnums: true,
	}

	// GeminiOpenAPI is for the field parameters.
	GeminiOpenAPI = &Rules{
		keywords: setOf(commonKeywords + "pattern nullable default example minimum maximum maxItems " +
			"minLength maxLength minProperties maxProperties"),
		formats:        setOf("date-time int32 int64 float double"),
		enumKinds:      setOf("string"),
		references:     noReferences,
		keyPunctuation: "_", keyLetterFirst: true,
		needsItems: true, typed: true, openAPI: true,
	}

	// GeminiJSON is for the field parametersJsonSchema.
	GeminiJSON = &Rules{
		keywords:       setOf(commonKeywords + "additionalProperties prefixItems maxItems minimum maximum"),
		enumKinds:      setOf("string number"),
		references:     optionalRecursiveReferences,
		keyPunctuation: "_", keyLetterFirst: true,
		needsItems: true,
	}

	// Bedrock suits both Claude and Nova.
	Bedrock = &Rules{rootKeywords: setOf("type properties required"), references: noReferences, keyPunctuation: "_.-"}
)

func openAILimits(u Usage) string {
	switch {
	case u.properties > 5000:
		return "it has over 5,000 properties"
	case u.levels > 10:
		return "it has over 10 levels"
	case u.enumValues > 1000:
		return "it has over 1,000 enum values"
	case u.longEnum > 15_000:
		return "an enum of over 250 values has over 15,000 characters"
	case u.characters > 120_000:
		return "its names and values have over 120,000 characters"
	}
	return ""
}
