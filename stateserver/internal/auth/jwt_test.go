package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/status"
)

var (
	secret       = []byte("a secret that signs these tokens")
	sharedSecret = JWT{Keys: Secrets(func() [][]byte { return [][]byte{secret} })}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// signToken signs a header and claims exactly as they are written.
func signToken(method jwt.SigningMethod, key any, header, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	text := encode([]byte(header)) + "." + encode([]byte(claims))
	return text + "." + encode(must(method.Sign(text, key)))
}

const ann = `{"sub": "ann", "exp": 4000000000}`

// expect checks that the outcome of a login, as text, contains want.
func expect(t *testing.T, j JWT, token, want string) {
	t.Helper()
	identity, err := j.Authenticate(t.Context(), Credentials{Token: token})
	got := fmt.Sprintf("user %s until %d, %v", identity.User, identity.ExpiresAt.Unix(), identity.Rights)
	if err != nil {
		got = fmt.Sprintf("%v: %s", status.Code(err), status.Convert(err).Message())
	}
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClaims(t *testing.T) {
	for claims, want := range map[string]string{
		`"sub": "ann", "SUB": "root", "exp": 4e9`:                         "user ann until",
		`"ſub": "root", "Sub": "root", "exp": 4e9`:                        "sub claim is empty",
		`"sub": "ann", "exp": 1, "EXP": 4e9`:                              "has expired",
		`"sub": "ann", "exp": 4e9, "Publish": "*", "NBF": 4e9`:            "{[] [] [] false [] false}",
		`"sub": "ann", "s\u0075b": "root", "exp": 4e9`:                    "sub is given twice",
		`"sub": "ann", "sub": "ann", "exp": 4e9, "x": 1, "x": 2`:          "user ann until",
		`"sub": 42, "jti": 7, "iss": 1, "aud": 2, "exp": 4e9`:             "user 42 until",
		`"sub": 12345678901234567891, "exp": 4e9`:                         "user 12345678901234567891 until",
		`"sub": 42.0, "exp": 4e9`:                                         "user 42 until",
		`"sub": 1.2345678901234567e18, "exp": 4e9`:                        "sub is not",
		`"sub": "ann\ud83d", "exp": 4e9`:                                  "sub is not a string of valid Unicode",
		`"sub": "ann", "exp": 4e9, "subscribe": [7, "a"], "publish": "b"`: "{[7 a] [b] [] false [] false}",
		`"sub": "ann", "exp": 4e9, "send": [7, "a*"], "watch": "b"`:       "{[] [] [7 a*] true [b] false}",
		`"sub": "ann", "exp": 4e9, "probe": true`:                         "{[] [] [] false [] false}",
		`"sub": "ann", "exp": 4e9, "send": []`:                            "{[] [] [] true [] false}",
		`"sub": "ann", "exp": 4e9, "send": null`:                          "{[] [] [] false [] false}",
		`"sub": "ann", "exp": 4e9, "send": false`:                         "send is not",
		`"sub": "ann", "exp": 4e9, "subscribe": {"a": true}`:              "subscribe is not",
		`"sub": "ann", "exp": "4000000000", "nbf": null`:                  "until 4000000000,",
		`"sub": "ann", "exp": 4000000000.9, "iat": "today"`:               "until 4000000000,",
		`"sub": "ann", "exp": 9223372036854775807, "iat": 1e999`:          "until 253402300799,",
		`"sub": "ann", "exp": 1e999, "nbf": -1e999`:                       "until 253402300799,",
		`"sub": "ann", "exp": 4e9, "nbf": 9223372036854775807`:            "not valid yet",
		`"sub": "ann", "exp": -9223372036854775808`:                       "has expired",
		`"sub": "ann", "exp": -62135596800`:                               "has expired",
		`"sub": "ann", "exp": 0`:                                          "has expired",
		`"sub": "ann", "exp": null`:                                       "no exp claim",
		`"sub": "ann", "exp": "2100-01-01"`:                               "exp is not a number",
		`"sub": "ann", "exp": 4e9} {`:                                     "well-formed",
	} {
		t.Run(claims, func(t *testing.T) {
			expect(t, sharedSecret, signToken(jwt.SigningMethodHS256, secret, `{"alg": "HS256"}`, "{"+claims+"}"), want)
		})
	}
}

func TestHeaders(t *testing.T) {
	for header, want := range map[string]string{
		`{"alg": "HS256", "ALG": "none", "CRIT": ["x"], "kid": 1}`:                 "user ann",
		`{"alg": "HS256", "kid": false}`:                                           "user ann",
		`{"alg": "HS256", "x": "` + strings.Repeat("x", maxUnverifiedBytes) + `"}`: "header is too large",
		`{"ALG": "HS256"}`:                        "its algorithm is not",
		`{"alg": "hs256"}`:                        "its algorithm is not",
		`{"alg": "none", "alg": "HS256"}`:         "alg is given twice",
		`{"alg": "HS256", "crit": ["x"], "x": 1}`: "has crit",
		`{"alg": "HS256", "crit": "x"}`:           "has crit",
		`null`:                                    "well-formed",
	} {
		t.Run(header[:min(len(header), 60)], func(t *testing.T) {
			expect(t, sharedSecret, signToken(jwt.SigningMethodHS256, secret, header, ann), want)
		})
	}
	t.Run("padded", func(t *testing.T) {
		expect(t, sharedSecret, signToken(jwt.SigningMethodHS256, secret, `{"alg": "HS256"}`, ann)+"=", "user ann")
	})
}

// serve answers each request without a socket, which synctest cannot wait for.
type serve http.HandlerFunc

func (s serve) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s(w, r)
	return w.Result(), nil
}

// published returns a verifier whose key set lists what keys holds at each fetch.
func published(keys *string, cacheControl string) JWT {
	set := NewJWKS("http://provider.invalid", slog.New(slog.DiscardHandler))
	set.client.Transport = serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", cacheControl)
		fmt.Fprintf(w, "\ufeff"+`{"keys": [%s], "KEYS": []}`, *keys)
	})
	return JWT{Keys: set}
}

// jwkOf writes a public key with an ID and further fields.
func jwkOf(key crypto.Signer, id, more string) string {
	jwk := must(jwkset.NewJWKFromKey(key.Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}}))
	return "{" + more + string(must(json.Marshal(jwk.Marshal()))[1:])
}

func newEd25519() ed25519.PrivateKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return private
}

func TestEachAlgorithmTakesItsKindOfKey(t *testing.T) {
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	signers := map[string]crypto.Signer{
		"RS256 RS384 RS512 PS256 PS384 PS512": rsaKey,
		"ES256":                               must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"ES384":                               must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"ES512":                               must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
		"EdDSA Ed25519":                       newEd25519(),
	}
	keys := jwkOf(rsaKey, "PS256 only", `"alg": "PS256",`)
	for id, signer := range signers {
		keys += "," + jwkOf(signer, id, "")
	}
	header := func(alg, id string) string { return fmt.Sprintf(`{"alg": %q, "kid": %q}`, alg, id) }

	synctest.Test(t, func(t *testing.T) {
		public := published(&keys, "")
		for own, signer := range signers {
			for alg := range strings.FieldsSeq(own) {
				method := jwt.GetSigningMethod(strings.Replace(alg, "Ed25519", "EdDSA", 1))
				for id := range signers {
					want := map[bool]string{true: "user ann", false: "Unauthenticated"}[id == own]
					expect(t, public, signToken(method, signer, header(alg, id), ann), want)
				}
				want := map[bool]string{true: "user ann", false: "another algorithm"}[alg == "PS256" || alg == "RS256"]
				expect(t, public, signToken(method, signer, header(alg, "PS256 only"), ann), want)
				expect(t, sharedSecret, signToken(method, signer, header(alg, ""), ann), "this server has none")
			}
		}
		for _, alg := range []string{"HS256", "HS384", "HS512"} {
			token := signToken(jwt.GetSigningMethod(alg), secret, header(alg, ""), ann)
			expect(t, sharedSecret, token, "user ann")
			expect(t, public, token, "needs a shared secret")
		}

		// A P-256 key can sign a SHA-384 hash, but that is not ES384.
		mixed := &jwt.SigningMethodECDSA{Hash: crypto.SHA384, KeySize: 32, CurveBits: 256}
		token := signToken(mixed, signers["ES256"], header("ES384", "ES256"), ann)
		text := token[:strings.LastIndex(token, ".")+1]
		signature, zeros := must(segments.DecodeSegment(token[len(text):])), string(make([]byte, 16))
		widened := zeros + string(signature[:32]) + zeros + string(signature[32:])
		expect(t, public, text+base64.RawURLEncoding.EncodeToString([]byte(widened)), "Unauthenticated")
	})
}

func TestFormsOfAPublishedKey(t *testing.T) {
	private, other := newEd25519(), newEd25519()
	certificate := func(key crypto.Signer) string {
		template := &x509.Certificate{SerialNumber: big.NewInt(1)} // It expired long ago.
		return base64.StdEncoding.EncodeToString(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))
	}
	thumbprint := fmt.Sprintf("%x", sha256.Sum256(nil)) // Some providers write hex.
	for name, tt := range map[string]struct{ key, want string }{
		"with a certificate":       {jwkOf(private, "7", `"x5c": ["`+certificate(private)+`"], "x5t#S256": "`+thumbprint+`",`), "user ann"},
		"with one that Go refuses": {jwkOf(private, "7", `"x5c": ["MIIB"],`), "user ann"},
		"only as a certificate":    {`{"kty": "OKP", "kid": "7", "x5c": ["` + certificate(private) + `", "` + certificate(other) + `"]}`, "user ann"},
		"only as the issuer":       {`{"kty": "OKP", "kid": "7", "x5c": ["` + certificate(other) + `", "` + certificate(private) + `"]}`, "signature"},
		"with a number for an ID":  {jwkOf(private, "", `"kid": 7,`), "user ann"},
		"with names in capitals":   {strings.TrimSuffix(jwkOf(private, "7", ""), "}") + `, "KID": "8"}`, "user ann"},
		"from an untagged struct":  {strings.NewReplacer(`"kty"`, `"Kty"`, `"kid"`, `"Kid"`, `"x"`, `"X"`).Replace(jwkOf(private, "7", "")), "user ann"},
		"with two IDs":             {jwkOf(private, "7", `"kid": "8",`), "Unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				expect(t, published(&tt.key, ""), signToken(jwt.SigningMethodEdDSA, private, `{"alg": "EdDSA", "kid": "7"}`, ann), tt.want)
			})
		})
	}
}
