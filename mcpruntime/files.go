package mcpruntime

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

// FileOptions lets the model pass local files to servers with FileArguments. The
// model sees such a parameter as a path, or a list of paths. After approval each
// file is streamed to Upload, and the server gets what that returns.
type FileOptions struct {
	// Root is the only directory that files are read from. Neither ".." nor a
	// link leads out of it.
	Root string
	// MaxBytes bounds one file. Zero means 512 MiB.
	MaxBytes int64
	// Upload stores a file and returns the JSON value that stands for it.
	Upload func(context.Context, *FileUpload) (json.RawMessage, error)
}

// relative turns an absolute path into one for the root, which refuses it if it leads out.
func (o *FileOptions) relative(path string) string {
	if root, err := filepath.Abs(o.Root); err == nil && filepath.IsAbs(path) {
		if rel, err := filepath.Rel(root, path); err == nil {
			return rel
		}
	}
	return path
}

func (o *FileOptions) check(info fs.FileInfo, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	switch limit := positiveOr(o.MaxBytes, 512<<20); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() > limit:
		return fmt.Errorf("it has %d bytes, and the limit is %d", info.Size(), limit)
	}
	return nil
}

// FileUpload is one file to upload.
type FileUpload struct {
	// Call is the approved call, and Argument the parameter that named the file.
	Call     *Call
	Argument string
	// Name is the file's base name, and MIMEType a guess from its extension.
	Name, MIMEType string
	// Size is its length, and the most that Content gives.
	Size int64
	// Content is valid until Upload returns.
	Content io.Reader

	_ [0]func() // Not comparable, so it can gain fields of any type.
}

// maxFilesPerCall bounds the uploads of one call.
const maxFilesPerCall = 256

type fileParam struct {
	name string
	list bool
}

// withFilePaths rewrites the declared parameters of a schema as paths.
func withFilePaths(schema, declared json.RawMessage) (json.RawMessage, []fileParam) {
	var params []fileParam
	properties := rawjson.Get(schema, "properties")
	for element := range rawjson.Elements(declared) {
		name, _ := rawjson.String(element)
		property := rawjson.Get(properties, name)
		if property == nil || slices.ContainsFunc(params, func(p fileParam) bool { return p.name == name }) {
			continue
		}
		p := fileParam{name: name, list: describesList(property)}
		replacement, note := `{"type":"string"}`, "The path of a local file to upload."
		if p.list {
			replacement, note = `{"type":"array","items":{"type":"string"}}`, "The paths of local files to upload."
		}
		description := rawjson.Quote(strings.TrimSpace(rawjson.StringAt(property, "description") + " " + note))
		properties = rawjson.Set(properties, name, rawjson.Set([]byte(replacement), "description", description))
		params = append(params, p)
	}
	if params == nil {
		return schema, nil
	}
	return rawjson.Set(schema, "properties", properties), params
}

func describesList(property json.RawMessage) bool {
	if bytes.Contains(rawjson.Get(property, "type"), []byte(`"array"`)) || rawjson.Get(property, "items") != nil {
		return true
	}
	for branch := range rawjson.Elements(firstValue(property, []string{"anyOf", "oneOf"})) {
		if rawjson.StringAt(branch, "type") == "array" {
			return true
		}
	}
	return false
}

// namedFile is one path in a call's arguments.
type namedFile struct {
	argument, path string
	index          int // -1 unless the argument is a list
}

func (f namedFile) String() string {
	if f.index < 0 {
		return fmt.Sprintf("%s (%q)", f.argument, termtext.Clip(f.path, 512))
	}
	return fmt.Sprintf("%s[%d] (%q)", f.argument, f.index, termtext.Clip(f.path, 512))
}

func namedFiles(params []fileParam, arguments json.RawMessage) (files []namedFile) {
	for _, p := range params {
		value := rawjson.Get(arguments, p.name)
		if value != nil && !rawjson.IsArray(value) {
			path, _ := rawjson.String(value)
			files = append(files, namedFile{p.name, path, -1})
		}
		index := 0
		for element := range rawjson.Elements(value) {
			path, _ := rawjson.String(element)
			files = append(files, namedFile{p.name, path, index})
			index++
		}
	}
	return files
}

// uploads is one call's files. They are uploaded once, however often it starts over.
type uploads struct {
	s    *Session
	call *Call

	files     []namedFile
	arguments json.RawMessage // with those files replaced, once that is done
}

// replacePaths returns the arguments with each path replaced. It checks every
// file before it uploads any.
func (u *uploads) replacePaths(ctx context.Context, e *entry) (json.RawMessage, error) {
	files, opts := namedFiles(e.files, u.call.Arguments), u.s.opts.Files
	switch {
	case len(files) == 0:
		return u.call.Arguments, nil
	case u.arguments != nil && slices.Equal(files, u.files):
		return u.arguments, nil
	case len(files) > maxFilesPerCall:
		return nil, invalidArguments(e, fmt.Errorf("a call takes at most %d files", maxFilesPerCall))
	}
	root, err := os.OpenRoot(opts.Root)
	if err != nil {
		return nil, errkind.Errorf(ErrUnavailable, "files cannot be read: %w", err)
	}
	defer root.Close()
	for _, f := range files {
		if err := opts.check(root.Stat(opts.relative(f.path))); err != nil {
			return nil, invalidArguments(e, fmt.Errorf("%v: %w", f, err))
		}
	}

	arguments := u.call.Arguments
	var list [][]byte
	for _, f := range files {
		value, err := u.upload(ctx, root, f, e)
		if err != nil {
			return nil, err
		}
		if f.index >= 0 {
			list = append(list[:f.index], value)
			value = slices.Concat([]byte("["), bytes.Join(list, []byte(",")), []byte("]"))
		}
		arguments = rawjson.Set(arguments, f.argument, value)
	}
	u.arguments, u.files = arguments, files
	return arguments, nil
}

func (u *uploads) upload(ctx context.Context, root *os.Root, f namedFile, e *entry) (value json.RawMessage, err error) {
	opts := u.s.opts.Files
	// The file may have been swapped since it was checked, even for a pipe that would block.
	var info fs.FileInfo
	file, err := root.OpenFile(opts.relative(f.path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		info, err = file.Stat()
	}
	if err = opts.check(info, err); err != nil {
		return nil, invalidArguments(e, fmt.Errorf("%v: %w", f, err))
	}

	call := *u.call
	call.Arguments = slices.Clone(call.Arguments)
	upload := &FileUpload{
		Call: &call, Argument: f.argument, Name: filepath.Base(f.path), MIMEType: "application/octet-stream",
		Size: info.Size(), Content: io.LimitReader(file, info.Size()),
	}
	if guess, _, err := mime.ParseMediaType(mime.TypeByExtension(filepath.Ext(f.path))); err == nil {
		upload.MIMEType = guess
	}
	err = u.s.guard.Run("the Upload function", func() (err error) {
		if value, err = opts.Upload(ctx, upload); err == nil && !json.Valid(value) {
			err = errors.New("the Upload function's answer is not valid JSON")
		}
		return err
	})
	if err != nil {
		return nil, errkind.Errorf(ErrUnavailable, "uploading %v failed, so the tool did not run: %w", f, err)
	}
	return value, nil
}
