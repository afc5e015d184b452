package schemafit

import "slices"

// A choice is the alternatives that were merged into the root. A model that must
// give every property gives null for those of the alternatives it did not choose.
type choice struct {
	// shared is the root before the merging.
	shared   *value
	branches []*value
}

// maxReadings is the most alternatives that are tried for one call.
const maxReadings = 32

// readings returns what arguments may mean, likeliest first: they lose the nulls
// that no fitting alternative declares, then those that one does not declare,
// then those that it does not require.
func (c *choice) readings(arguments *value) []*value {
	if !arguments.is(kindObject) {
		return nil
	}
	var fitting []*value
	for _, branch := range c.branches {
		if len(fitting) < maxReadings && c.fits(branch, arguments) {
			fitting = append(fitting, branch)
		}
	}
	if fitting == nil {
		return nil
	}
	keeping := func(test func(*value, string) bool, branches ...*value) *value {
		return arguments.filter(func(name string) bool {
			return !arguments.get(name).is(kindNull) || test(c.shared, name) ||
				slices.ContainsFunc(branches, func(branch *value) bool { return test(branch, name) })
		})
	}
	readings := []*value{keeping(declares, fitting...)}
	for _, test := range []func(*value, string) bool{declares, requires} {
		for _, branch := range fitting {
			readings = append(readings, keeping(test, branch))
		}
	}
	return readings
}

// fits reports whether arguments have a branch's tags and required properties,
// and no value for a property that it lacks.
func (c *choice) fits(branch, arguments *value) bool {
	for name, given := range arguments.members {
		if given.is(kindNull) {
			continue
		}
		tags := listed(branch.get("properties").get(name))
		if !declares(branch, name) && !declares(c.shared, name) || tags != nil && !given.among(tags) {
			return false
		}
	}
	return arguments.hasRequired(branch)
}

func declares(s *value, name string) bool { return s.get("properties").get(name) != nil }

func requires(s *value, name string) bool {
	return slices.ContainsFunc(s.get("required").list(), func(v *value) bool { return v.text == name })
}
