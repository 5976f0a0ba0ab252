// Openapi finishes the OpenAPI file of the backend API. `make generate` runs it.
//
//	openapi GENERATED.swagger.json OUT.json
//
// protoc-gen-openapiv2 describes the methods and messages, in OpenAPI 2. This program converts that to OpenAPI 3, and
// adds what no .proto file says: the bearer key and the body of an error.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
)

const description = "The JSON form of holdfast.backend.v1.Backend. 64-bit numbers are strings, bytes are base64, and a " +
	"duration is seconds, such as \"600s\". A request with a field that the server does not know is refused. A " +
	"response may gain fields. Of the fields of a oneof, such as edit, recall and react, at most one is present."

// errorCodes are the names of gRPC's codes 1 to 16, as the server writes them.
var errorCodes = []any{
	"canceled", "unknown", "invalid_argument", "deadline_exceeded", "not_found", "already_exists", "permission_denied",
	"resource_exhausted", "failed_precondition", "aborted", "out_of_range", "unimplemented", "internal", "unavailable",
	"data_loss", "unauthenticated",
}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: openapi GENERATED.swagger.json OUT.json")
		os.Exit(2)
	}
	if err := convert(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "openapi:", err)
		os.Exit(1)
	}
}

func convert(from, to string) error {
	text, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	var generated openapi2.T
	if err := json.Unmarshal(text, &generated); err != nil {
		return fmt.Errorf("read %s: %w", from, err)
	}
	api, err := openapi2conv.ToV3(&generated)
	if err != nil {
		return fmt.Errorf("convert %s: %w", from, err)
	}

	api.Info = &openapi3.Info{Title: "Holdfast backend API", Version: "v1", Description: description}
	api.Servers = openapi3.Servers{{URL: "http://127.0.0.1:8003", Description: "holdfast dev, whose key is dev"}}
	addKey(api)
	addErrors(api)
	if err := api.Validate(context.Background()); err != nil {
		return fmt.Errorf("the result is not valid OpenAPI: %w", err)
	}

	if text, err = json.MarshalIndent(api, "", "  "); err != nil {
		return err
	}
	return os.WriteFile(to, append(text, '\n'), 0o644)
}

func addKey(api *openapi3.T) {
	key := &openapi3.SecurityScheme{Type: "http", Scheme: "bearer", Description: "A line of --api-key-file."}
	api.Components.SecuritySchemes = openapi3.SecuritySchemes{"apiKey": {Value: key}}
	api.Security = openapi3.SecurityRequirements{{"apiKey": {}}}
}

func addErrors(api *openapi3.T) {
	body := openapi3.NewObjectSchema().
		WithProperty("code", openapi3.NewStringSchema().WithEnum(errorCodes...)).
		WithProperty("message", openapi3.NewStringSchema()).
		WithRequired([]string{"code"})
	body.Description = "Error is a gRPC code, by name, and its cause in words."
	api.Components.Schemas["Error"] = body.NewRef()

	failure := openapi3.NewResponse().
		WithDescription("The call has failed. After unavailable (503) its outcome is unknown, so repeat it.").
		WithJSONSchemaRef(openapi3.NewSchemaRef("#/components/schemas/Error", body))
	api.Components.Responses = openapi3.ResponseBodies{"Error": {Value: failure}}
	for _, path := range api.Paths.Map() {
		path.Post.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/Error", Value: failure})
	}
}
