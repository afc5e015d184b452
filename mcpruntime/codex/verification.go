package codex

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

const (
	modeVerification      = "openai/userVerification"
	keyVerificationReason = "openai/userVerificationReason"

	maxTitleBytes       = 256
	maxDescriptionBytes = 4096
	maxChallengeBytes   = 4096 // decoded
)

func readVerification(data json.RawMessage) (*elicitation.Request, error) {
	params := parseObject(data)
	v := &elicitation.Verification{Title: params.text("title"), Description: params.text("description"), Challenge: params.text("challenge")}
	challenge, err := base64.RawURLEncoding.Strict().DecodeString(v.Challenge)
	switch {
	case len(data) > maxQuestionBytes:
		return nil, invalidParams("the verification is larger than 1 MiB")
	case v.Title == "" || len(v.Title) > maxTitleBytes:
		return nil, invalidParams("a verification's title has 1 to 256 bytes")
	case len(v.Description) > maxDescriptionBytes || params.has("description") && member[string](params, "description") == nil:
		return nil, invalidParams("a verification's description is a string of at most 4,096 bytes")
	case err != nil || len(challenge) == 0 || len(challenge) > maxChallengeBytes || strings.ContainsAny(v.Challenge, "\r\n"):
		return nil, invalidParams("a verification's challenge is 1 to 4,096 bytes in unpadded base64url")
	}
	return &elicitation.Request{Kind: elicitation.KindVerification, Message: v.Title, Verification: v, Params: data, Meta: params.child("_meta")}, nil
}

// writeVerification sends the proof alone, or a reason alone.
func writeVerification(outcome elicitation.Outcome) elicitation.Response {
	if outcome.Action == elicitation.Accept {
		return elicitation.Response{Action: elicitation.Accept, Content: outcome.Content}
	}
	meta := object{}
	meta.setText(keyVerificationReason, verificationReason(outcome))
	return elicitation.Response{Action: outcome.Action, Meta: meta}
}

// verificationReason picks from a closed list, so no free text reaches the server.
func verificationReason(outcome elicitation.Outcome) string {
	given := object(outcome.Meta).text(keyVerificationReason)
	switch {
	case errors.Is(outcome.Err, elicitation.ErrInvalidAnswer):
		return "invalidProof"
	case outcome.Err != nil && outcome.By == elicitation.ByNobody:
		return "interrupted"
	case outcome.Err != nil:
		return "responseError"
	case outcome.By != elicitation.ByPerson:
		return "approvalUnavailable"
	case slices.Contains([]string{
		"userCancelled", "userDeclined", "credentialMissing", "biometricsUnavailable", "providerUnavailable", "authenticationFailed",
		"timeout", "providerError", "serviceError", "invalidParams", "invalidProof", "invalidResponse", "responseError",
		"responseChannelClosed", "interrupted", "approvalUnavailable",
	}, given):
		return given
	case outcome.Action == elicitation.Decline:
		return "userDeclined"
	}
	return "userCancelled"
}
