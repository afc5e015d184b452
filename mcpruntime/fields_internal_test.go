package mcpruntime

import (
	"crypto"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/mcpruntime/pause"
	"github.com/mcpmoor/mcpmoor/oauth"
	"github.com/mcpmoor/mcpmoor/toolnames"
)

// These tests fail when a field is added to Server or the options, until somebody
// decides which digests it belongs in, and makes the copies copy it.

// covers says which digests a field is part of.
type covers struct{ connection, view bool }

var (
	neither      = covers{}
	inConnection = covers{connection: true}
	inView       = covers{view: true}
	inBoth       = covers{connection: true, view: true}
)

// serverFields has each field of Server, or a struct's path for all of its fields.
var serverFields = map[string]covers{
	"Name": inBoth,

	"Stdio": inConnection, "Identity": inConnection, "ProtocolVersion": inConnection, "LogLevel": inConnection,
	"HTTP.URL": inConnection, "HTTP.Kind": inConnection, "HTTP.Header": inConnection, "HTTP.HeaderFunc": inConnection,
	"HTTP.Token": inConnection, "HTTP.RoundTripper": inConnection, "HTTP.OAuth": inConnection,

	"AllowTools": inView, "BlockTools": inView, "ParallelCalls": inView, "FileArguments": inView, "Gateway": inView, "Source": inView,

	// Identity stands for these functions, and the newest declaration's are used.
	"Transport": neither, "HTTP.OnUnauthorized": neither, "Gateway.SignInLink": neither,
	// These decide whether, and to which connection, a server is attached.
	"Disabled": neither, "Err": neither, "Required": neither, "Lazy": neither, "Sharing": neither,
	// Their IDs are in the key of a view's offerings.
	"Guards": neither,
	// These are read from the current declaration whenever they are needed.
	"StartupTimeout": neither, "CallTimeout": neither, "MaxCallDuration": neither, "Tools": neither, "Approval": neither,
	"AutoReview": neither, "Policy": neither, "Evidence": neither, "InternalContent": neither,
}

var optionFields = map[string]covers{
	"Policy.FullAccess": inConnection, "Prompter": inConnection, "Reviewer": inConnection, "Sampler": inConnection,
	"Relay.Capabilities": inConnection, "Relay.Ask": neither, "Relay.Notify": neither,
	"Roots": inConnection, "Pauses": inConnection, "Profile.Extensions": inConnection,

	"Tools": inView, "Profile.ToolKeys": inView, "Files": inView, "Names": inView, "Dialect": inView, "Deferral": inView,

	"ID": neither, "Tenant": neither, "Servers": neither, "Sink": neither, "Policy.NeverAsk": neither, "Policy.NoElicitation": neither,
	"ReviewTimeout": neither, "Permission": neither, "Guards": neither, "Approvals": neither, "Hooks": neither, "Meta": neither, "MaxResultBytes": neither,
	"Profile.Meta": neither, "Profile.ReadQuestion": neither, "Profile.WriteAnswer": neither, "Profile.ReadSignIn": neither,
	"Profile.FormInput": neither, "Profile.Verification": neither, "Ranker": neither,
}

// subagentFields are in the view if they narrow it, or replace an option that is.
var subagentFields = map[string]covers{
	"Servers": inView, "AllowTools": inView, "BlockTools": inView, "Tools": inView, "Dialect": inView,
	"ID": neither, "Hooks": neither, "Policy": neither, "Sink": neither, "Prompter": neither,
}

func TestEachFieldOfServerIsInTheRightDigests(t *testing.T) {
	checkDigests(t, serverFields, func(s *Server) (connection, view digest.Sum) { return s.identity(&handshake{}), s.viewSum() })
}

func TestEachOptionIsInTheRightDigests(t *testing.T) {
	checkDigests(t, optionFields, func(o *SessionOptions) (connection, view digest.Sum) {
		o.Profile = o.Profile.clone()
		hello, err := newHandshake(o, false)
		if err != nil {
			t.Fatal(err)
		}
		return new(Server).identity(hello), newViewSettings(o, nil).sum
	})
	checkDigests(t, subagentFields, func(o *SubagentOptions) (connection, view digest.Sum) {
		opts, err := o.inherit(SessionOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return connection, newViewSettings(opts, o.narrow(nil)).sum
	})
}

func TestCopiesShareNothingThatCanChange(t *testing.T) {
	var server Server
	fill(t, reflect.ValueOf(&server).Elem())
	checkUnshared(t, "Server", reflect.ValueOf(server), reflect.ValueOf(*server.clone()))

	var opts SessionOptions
	fill(t, reflect.ValueOf(&opts).Elem())
	opts.Servers, opts.Names = nil, toolnames.Normalizer{}
	checked, err := opts.checked()
	if err != nil {
		t.Fatal(err)
	}
	checkUnshared(t, "SessionOptions", reflect.ValueOf(opts), reflect.ValueOf(*checked))
}

// wholes are set in one piece: another package digests the first, and only the
// presence of the others counts.
var wholes = []reflect.Type{reflect.TypeFor[*oauth.Config](), reflect.TypeFor[*FileOptions](), reflect.TypeFor[*PauseOptions]()}

// checkDigests sets each field of a T in turn, and sees which digests change.
func checkDigests[T any](t *testing.T, want map[string]covers, digests func(*T) (connection, view digest.Sum)) {
	t.Helper()
	for _, path := range fieldPaths(reflect.TypeFor[T](), "") {
		listed := path
		for _, ok := want[listed]; !ok && strings.Contains(listed, "."); _, ok = want[listed] {
			listed = listed[:strings.LastIndexByte(listed, '.')]
		}
		expected, ok := want[listed]
		if !ok {
			t.Errorf("%s is new: add it to the digests that it belongs in, and to this file's table", path)
			continue
		}
		var before, after T
		fieldAt(reflect.ValueOf(&before), path)
		fill(t, fieldAt(reflect.ValueOf(&after), path))
		oldConnection, oldView := digests(&before)
		newConnection, newView := digests(&after)
		if got := (covers{oldConnection != newConnection, oldView != newView}); got != expected {
			t.Errorf("%s is in %+v, want %+v", path, got, expected)
		}
	}
}

func fieldPaths(typ reflect.Type, prefix string) (paths []string) {
	for field := range typ.Fields() {
		inner := field.Type
		if inner.Kind() == reflect.Pointer && !slices.Contains(wholes, inner) {
			inner = inner.Elem()
		}
		switch {
		case !field.IsExported():
		case inner.Kind() == reflect.Struct:
			paths = append(paths, fieldPaths(inner, prefix+field.Name+".")...)
		default:
			paths = append(paths, prefix+field.Name)
		}
	}
	return paths
}

// fieldAt makes the structs on the way to a field, and returns it.
func fieldAt(v reflect.Value, path string) reflect.Value {
	for name := range strings.SplitSeq(path, ".") {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).FieldByName(name)
	}
	return v
}

// anyInterface implements every interface in the options. Only these three methods are called.
type anyInterface struct {
	error
	http.RoundTripper
	crypto.Signer
	ExtensionSink
	ElicitationReviewer
	ApprovalStore
	ToolExecutor
	Dialect
	Ranker
	Guard
}

func (anyInterface) Info() DialectInfo        { return DialectInfo{Name: "any"} }
func (anyInterface) ID() string               { return "any" }
func (anyInterface) Public() crypto.PublicKey { return nil }

// fill sets v, and all that is in it, to values that are valid and not zero.
func fill(t *testing.T, v reflect.Value) {
	t.Helper()
	switch typ := v.Type(); {
	case typ == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte(`{"key":{}}`))
	case typ == reflect.TypeFor[pause.Store](): // Its List is not ApprovalStore's.
		v.Set(reflect.ValueOf(pause.NewMemoryStore()))
	case v.Kind() == reflect.String:
		v.SetString(string(ApprovalPrompt)) // It is a good name, too.
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.Kind() == reflect.Func:
		v.Set(reflect.MakeFunc(typ, nil))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(typ.Elem()))
		fill(t, v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(typ, 1, 1))
		fill(t, v.Index(0))
	case v.Kind() == reflect.Map:
		key, value := reflect.New(typ.Key()).Elem(), reflect.New(typ.Elem()).Elem()
		fill(t, key)
		fill(t, value)
		v.Set(reflect.MakeMap(typ))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(t, value)
			}
		}
	case reflect.TypeFor[anyInterface]().AssignableTo(typ):
		v.Set(reflect.ValueOf(anyInterface{}))
	default:
		t.Fatalf("a %v cannot be filled: if it is an interface, add it to anyInterface", typ)
	}
}

// checkUnshared reports each pointer, slice and map that a copy has in common with its original.
func checkUnshared(t *testing.T, path string, original, copied reflect.Value) {
	t.Helper()
	switch kind := original.Kind(); {
	case kind == reflect.Struct:
		for field := range original.Type().Fields() {
			if field.IsExported() {
				checkUnshared(t, path+"."+field.Name, original.FieldByIndex(field.Index), copied.FieldByIndex(field.Index))
			}
		}
	case kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map, original.IsNil():
	case copied.IsNil() || original.UnsafePointer() == copied.UnsafePointer():
		t.Errorf("%s is not copied", path)
	case kind == reflect.Pointer:
		checkUnshared(t, path, original.Elem(), copied.Elem())
	case kind == reflect.Slice:
		checkUnshared(t, path+"[0]", original.Index(0), copied.Index(0))
	default:
		key := original.MapKeys()[0]
		checkUnshared(t, path+"[key]", original.MapIndex(key), copied.MapIndex(key))
	}
}
