package typescript

import (
	"strconv"
	"strings"
)

const (
	// marker stands on both sides of an object type's number in a draft. No comment,
	// string or name can hold it.
	marker = "\x00"
	// minSharedBytes is the size from which a name is shorter than a second copy of a type.
	minSharedBytes = 48
)

// A File is a set of declarations in which an object type that repeats is written once,
// under a name. Its members are drafts until Constant puts them together. The zero value
// is ready for use.
type File struct {
	objects []object
	numbers map[string]int // by draft
}

type object struct {
	draft string
	size  int // written out in full
}

// Declare drafts a method as a member of an object type. Its description is cut to
// commentBytes, those of its parameters to half that, and any that only repeats a name
// is left out. Zero keeps them all whole.
func (f *File) Declare(m Method, commentBytes int) string {
	name, parameter := key(m.Name), f.typeOf(m.Input, commentBytes/2).text
	if m.Name == "" {
		name = ""
	}
	switch {
	case requiresArguments(m.Input):
		parameter = "args: " + parameter
	case takesNoArguments(m.Input):
		parameter = ""
	default:
		parameter = "args?: " + parameter
	}
	return Comment(brief(m.Description, commentBytes, m.Name)) + name + "(" + parameter + "): Promise<" + f.typeOf(m.Output, commentBytes/2).text + ">;\n"
}

// addObject returns what stands for an object type in a draft.
func (f *File) addObject(draft string) string {
	n, ok := f.numbers[draft]
	if !ok {
		if n = len(f.objects); n == 0 {
			f.numbers = map[string]int{}
		}
		f.objects, f.numbers[draft] = append(f.objects, object{draft, f.Size(draft)}), n
	}
	return marker + strconv.Itoa(n) + marker
}

// Size is the most bytes that a draft can take.
func (f *File) Size(draft string) (size int) {
	walk(draft, func(text string) { size += len(text) }, func(n int) { size += f.objects[n].size })
	return size
}

// Constant declares a global object with the drafted members, and the types that they share.
func (f *File) Constant(name, members string) string {
	uses := make([]int, len(f.objects))
	var count func(n int)
	count = func(n int) {
		if uses[n]++; uses[n] == 1 {
			walk(f.objects[n].draft, func(string) {}, count)
		}
	}
	walk(members, func(string) {}, count)

	var aliases strings.Builder
	names := map[int]string{}
	var write func(draft string) string
	write = func(draft string) string {
		var out strings.Builder
		walk(draft, func(text string) { out.WriteString(text) }, func(n int) {
			text, named := names[n]
			if !named {
				text = write(f.objects[n].draft)
			}
			if !named && uses[n] > 1 && len(text) >= minSharedBytes {
				names[n] = "T" + strconv.Itoa(len(names)+1)
				aliases.WriteString("type " + names[n] + " = " + text + ";\n")
				text = names[n]
			}
			out.WriteString(text)
		})
		return out.String()
	}
	members = write(members)
	return aliases.String() + "declare const " + name + ": {\n" + members + "};\n"
}

// walk takes a draft apart into its own text and the numbers of its object types.
func walk(draft string, text func(string), object func(int)) {
	for i, part := range strings.Split(draft, marker) {
		if i%2 == 0 {
			text(part)
		} else {
			n, _ := strconv.Atoi(part)
			object(n)
		}
	}
}
