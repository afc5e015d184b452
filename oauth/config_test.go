package oauth

import (
	"crypto/ed25519"
	"reflect"
	"testing"
)

func TestValidate(t *testing.T) {
	for want, c := range map[string]*Config{
		"without client_id":        {ClientSecret: "s"},
		"both set and omitted":     {Resource: "r", OmitResource: true},
		"out of range":             {RedirectPort: 65536},
		"must use https":           {RedirectURL: "http://app.example/done"},
		"the issuer":               {Issuer: "auth.example"},
		"needs client_id":          {Registration: RegistrationPreregistered},
		"registration is forced":   {Registration: RegistrationDynamic, ClientID: "id"},
		"unknown registration":     {Registration: "x"},
		"unknown grant":            {Grant: "x"},
		"client credentials need":  {Grant: GrantClientCredentials, ClientID: "id"},
		"Config.Assertion":         {Grant: GrantWorkload},
		"provider's issuer and cl": {Grant: GrantEnterprise},
	} {
		wantText(t, call(t.Context(), NewClient(nil).Transport(Target{URL: "http://127.0.0.1/", Config: c, Base: roundTripFunc(nil)})), "configuration", want)
	}
	must(t, (&Config{RedirectPort: 65535}).Validate())
}

// A field that is added to Config must be added to Digest.
func TestDigestCoversEveryField(t *testing.T) {
	var c Config
	equal(t, "digest of nil", (*Config)(nil).Digest(), c.Digest())
	seen := map[string]string{c.Digest(): "nothing"}
	for _, v := range []reflect.Value{reflect.ValueOf(&c).Elem(), reflect.ValueOf(&c.IdentityProvider).Elem()} {
		for field, f := range v.Fields() {
			switch f.Kind() {
			case reflect.String:
				f.SetString("x")
			case reflect.Bool:
				f.SetBool(true)
			case reflect.Int:
				f.SetInt(1)
			case reflect.Slice:
				f.Set(reflect.ValueOf([]string{"x"}))
			case reflect.Map:
				f.Set(reflect.ValueOf(map[string]string{"x": ""}))
			case reflect.Interface:
				f.Set(reflect.ValueOf(ed25519.NewKeyFromSeed(make([]byte, 32))))
			default:
				continue
			}
			if other, ok := seen[c.Digest()]; ok {
				t.Errorf("setting %s gives the same digest as setting %s", field.Name, other)
			}
			seen[c.Digest()] = field.Name
			f.SetZero()
		}
	}
}

// Stored keys hold digests, so a new field must not change that of a Config without it.
func TestDigestIsStable(t *testing.T) {
	equal(t, "digest", (&Config{ClientID: "id", Scopes: []string{"a"}}).Digest(), "920a22c27c42bad1cbfe2004cebf5a8d637daabfbf54cd0524da40ecfaa05a39")
}
