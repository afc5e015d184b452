package main

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/mcpmoor/mcpmoor/oauth"
)

// A scenario is the name and the context that the suite gives its client.
type scenario struct {
	name string

	ClientID      string `json:"client_id"`
	ClientSecret  string `json:"client_secret"`
	Issuer        string `json:"issuer"`
	PrivateKey    string `json:"private_key_pem"`
	WorkloadJWT   string `json:"valid_jwt"`
	IDPIssuer     string `json:"idp_issuer"`
	IDPClientID   string `json:"idp_client_id"`
	IdentityToken string `json:"idp_id_token"`
	Calls         []call `json:"toolCalls"`
}

type call struct {
	Tool      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// credentials returns the server's settings, and adds the host's to options.
func (sc *scenario) credentials(options *oauth.Options) (*oauth.Config, error) {
	config := &oauth.Config{ClientID: sc.ClientID, ClientSecret: sc.ClientSecret, Issuer: sc.Issuer}
	switch sc.name {
	case "auth/basic-cimd":
		// The scenario compares this with the client ID, and never fetches it.
		options.ClientMetadataURL = "https://conformance-test.local/client-metadata.json"
	case "auth/client-credentials-basic":
		config.Grant = oauth.GrantClientCredentials
	case "auth/client-credentials-jwt":
		key, err := parseKey(sc.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("the scenario's private key: %w", err)
		}
		config.Grant, config.PrivateKey = oauth.GrantClientCredentials, key
	case "auth/wif-jwt-bearer":
		config.Grant, config.Assertion = oauth.GrantWorkload, fixed(sc.WorkloadJWT)
	case "auth/enterprise-managed-authorization":
		config.Grant, config.IdentityProvider = oauth.GrantEnterprise, oauth.IdentityProvider{Issuer: sc.IDPIssuer, ClientID: sc.IDPClientID}
		options.IdentityToken = fixed(sc.IdentityToken)
	}
	return config, nil
}

func fixed(token string) func(context.Context, *oauth.AssertionRequest) (string, error) {
	return func(context.Context, *oauth.AssertionRequest) (string, error) { return token, nil }
}

func parseKey(text string) (crypto.Signer, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("it is not PEM")
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("it cannot sign")
	}
	return signer, nil
}
