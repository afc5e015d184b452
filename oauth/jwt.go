package oauth

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"
	"github.com/go-jose/go-jose/v4/jwt"
)

// algorithmsFor lists the algorithms that key can sign with, best first.
func algorithmsFor(key crypto.Signer) []jose.SignatureAlgorithm {
	switch public := key.Public().(type) {
	case *rsa.PublicKey:
		return []jose.SignatureAlgorithm{jose.RS256, jose.PS256, jose.RS384, jose.PS384, jose.RS512, jose.PS512}
	case ed25519.PublicKey:
		return []jose.SignatureAlgorithm{jose.EdDSA}
	case *ecdsa.PublicKey:
		switch public.Curve {
		case elliptic.P256():
			return []jose.SignatureAlgorithm{jose.ES256}
		case elliptic.P384():
			return []jose.SignatureAlgorithm{jose.ES384}
		case elliptic.P521():
			return []jose.SignatureAlgorithm{jose.ES512}
		}
	}
	return nil
}

// chooseAlgorithm picks an algorithm for key among those that an issuer lists.
func chooseAlgorithm(key crypto.Signer, supported []string) (string, error) {
	for _, alg := range algorithmsFor(key) {
		if len(supported) == 0 || slices.Contains(supported, string(alg)) {
			return string(alg), nil
		}
	}
	return "", fmt.Errorf("the private key signs with %v, but the issuer takes only %q", algorithmsFor(key), supported)
}

// clientAssertion signs the JWT of private_key_jwt. By default its audience is the
// issuer, not the token endpoint, which a hostile issuer could give as another's.
func clientAssertion(cfg *Config, client *client, issuer string) (string, error) {
	if cfg.PrivateKey == nil {
		return "", errors.New("the login was made with a private key, and none is set now")
	}
	opts := new(jose.SignerOptions).WithType("JWT")
	if cfg.KeyID != "" {
		opts.WithHeader("kid", cfg.KeyID)
	}
	key := jose.SigningKey{Algorithm: jose.SignatureAlgorithm(client.Algorithm), Key: cryptosigner.Opaque(cfg.PrivateKey)}
	signer, err := jose.NewSigner(key, opts)
	if err != nil {
		return "", fmt.Errorf("signing with the private key: %w", err)
	}
	now := time.Now()
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   client.ID,
		Subject:  client.ID,
		Audience: jwt.Audience{cmp.Or(cfg.ClientAssertionAudience, issuer)},
		ID:       rand.Text(),
		IssuedAt: jwt.NewNumericDate(now),
		Expiry:   jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).Serialize()
}

// newDPoPKey returns a private key, in PKCS #8 form, for one login.
func newDPoPKey(supported []string) ([]byte, error) {
	var key crypto.Signer
	var err error
	switch {
	case len(supported) == 0 || slices.Contains(supported, string(jose.ES256)):
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case slices.Contains(supported, string(jose.EdDSA)):
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case slices.Contains(supported, string(jose.RS256)):
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	default:
		err = fmt.Errorf("DPoP needs ES256, EdDSA or RS256, but the issuer takes only %q", supported)
	}
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}

// newProver returns the signer of a login's DPoP proofs.
func newProver(der []byte) (jose.Signer, error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	key, ok := parsed.(crypto.Signer)
	if err != nil || !ok || len(algorithmsFor(key)) == 0 {
		return nil, errors.New("the stored DPoP key is unusable")
	}
	opts := (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt")
	return jose.NewSigner(jose.SigningKey{Algorithm: algorithmsFor(key)[0], Key: key}, opts)
}

// prove adds a fresh DPoP proof to req. accessToken and nonce may be empty.
func prove(req *http.Request, prover jose.Signer, accessToken, nonce string) error {
	claims := struct {
		ID       string `json:"jti"`
		Method   string `json:"htm"`
		URL      string `json:"htu"`
		IssuedAt int64  `json:"iat"`
		Hash     string `json:"ath,omitempty"`
		Nonce    string `json:"nonce,omitempty"`
	}{ID: rand.Text(), Method: req.Method, URL: bare(req.URL), IssuedAt: time.Now().Unix(), Nonce: nonce}
	if accessToken != "" {
		sum := sha256.Sum256([]byte(accessToken))
		claims.Hash = base64.RawURLEncoding.EncodeToString(sum[:])
	}
	proof, err := jwt.Signed(prover).Claims(claims).Serialize()
	if err != nil {
		return fmt.Errorf("signing a DPoP proof: %w", err)
	}
	req.Header.Set("DPoP", proof)
	return nil
}

// subjectOf digests whom the host's own identity token names, to notice a
// change of user. It verifies nothing, and is empty if the token is no JWT.
func subjectOf(identityToken string) string {
	parsed, err := jwt.ParseSigned(identityToken, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
		jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, jose.HS256,
	})
	var claims jwt.Claims
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claims) != nil {
		return ""
	}
	return digest(claims.Issuer, claims.Subject)
}
