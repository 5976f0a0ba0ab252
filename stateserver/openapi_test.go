package stateserver_test

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/holdfast-im/holdfast/api/backend"
	"github.com/holdfast-im/holdfast/test/testenv"
)

const backendPath = "/holdfast.backend.v1.Backend/"

// openAPI checks JSON against the schemas of the backend API's OpenAPI file.
type openAPI struct {
	t       *testing.T
	schemas *jsonschema.Compiler
}

// loadOpenAPI reads the file, and makes its objects refuse further fields, so that a misnamed one shows.
func loadOpenAPI(t *testing.T) openAPI {
	text, err := os.ReadFile("../api/backend/openapi.json")
	ok(t, err)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(string(text)))
	ok(t, err)
	for _, schema := range document.(map[string]any)["components"].(map[string]any)["schemas"].(map[string]any) {
		if object := schema.(map[string]any); object["type"] == "object" {
			object["additionalProperties"] = false
		}
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4) // the nearest to OpenAPI 3.0's dialect
	ok(t, compiler.AddResource("openapi.json", document))
	return openAPI{t, compiler}
}

// check validates a body against the request or response that a JSON pointer names.
func (o openAPI) check(pointer, body string) {
	o.t.Helper()
	schema, err := o.schemas.Compile("openapi.json#" + pointer + "/content/application~1json/schema")
	ok(o.t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
	ok(o.t, err)
	if err := schema.Validate(value); err != nil {
		o.t.Errorf("%s: %v", body, err)
	}
}

func TestOpenAPIDescribesEveryMethod(t *testing.T) {
	s, api := newCluster(t).server(nil, "--archive", testenv.Postgres(t).URL), loadOpenAPI(t)
	uncalled := map[string]bool{}
	for _, method := range backend.Backend_ServiceDesc.Methods {
		uncalled[method.MethodName] = true
	}
	post := func(method, key, body string, want int) string {
		t.Helper()
		code, response, err := request(t, http.MethodPost, "http://"+s.apiAddr+backendPath+method, body,
			"Authorization", "Bearer "+key, "Content-Type", "application/json")
		ok(t, err)
		if code != want {
			t.Fatalf("%s %s: got %d %s, want %d", method, body, code, response, want)
		}
		return response
	}
	call := func(method, body string) string {
		t.Helper()
		delete(uncalled, method)
		operation := "/paths/" + strings.ReplaceAll(backendPath, "/", "~1") + method + "/post"
		response := post(method, apiKey, body, http.StatusOK)
		api.check(operation+"/requestBody", body)
		api.check(operation+"/responses/200", response)
		return response
	}

	const team, bobsChat = `"group_id": "team"`, `"user_id": "bob", "conversation": "user:ann"`
	call("AddMembers", `{`+team+`, "user_ids": ["ann", "bob"]}`)
	call("Send", `{"message": {"uuid": "1", "sender_id": "ann", "receiver_id": "bob", "content": "hi", "extra": "AQ=="}}`)
	sent := call("BatchSend", `{"messages": [{"uuid": "2", "conversation_type": 3, "receiver_id": "news"},
		{"uuid": "3", "sender_id": "bob", "receiver_id": "ann", "reply_to": {"sender_id": "ann", "uuid": "1"}},
		{"uuid": "4", "sender_id": "ann", "receiver_id": "bob"}]}`)
	call("PutSnapshot", `{"cursor": `+gjson.Get(sent, "results.0.cursor").Raw+`, "data": "NQ=="}`)
	call("GetSnapshot", `{"stream": "topic:news"}`)
	call("Amend", `{`+bobsChat+`, "uuid": "5", "seq": "2", "edit": {"content": "hello"}}`)
	call("Amend", `{`+bobsChat+`, "uuid": "6", "seq": "2", "react": {"key": "+1"}}`)
	call("MarkRead", `{`+bobsChat+`, "read_seq": `+gjson.Get(sent, "results.2.cursor.seq").Raw+`}`)
	call("Configure", `{`+bobsChat+`, "pinned": true, "hidden": true}`)
	call("ShowHistory", `{`+team+`, "user_ids": ["bob"]}`)
	call("ListConversations", `{"user_id": "bob", "limit": 10, "hidden": true}`)
	call("GetMessages", `{`+bobsChat+`, "after_seq": "0"}`)
	call("GetHistory", `{"stream": "user:bob"}`)
	call("ReadStream", `{"stream": "user:ann", "after_seq": "0"}`)
	call("ListMembers", `{`+team+`}`)
	call("GetPresence", `{"user_ids": ["bob"]}`)
	call("Kick", `{"user_id": "bob", "ban": "600s"}`)
	call("Unban", `{"user_id": "bob"}`)
	call("RemoveMembers", `{`+team+`, "user_ids": ["bob"]}`)
	call("DeleteGroup", `{`+team+`}`)
	call("ReadFeed", `{"limit": 100}`)
	call("ExportUser", `{"user_id": "bob"}`)
	call("EraseUser", `{"user_id": "bob"}`)
	equal(t, "methods without a call in this test", slices.Sorted(maps.Keys(uncalled)), []string{})

	const failure = "/components/responses/Error"
	api.check(failure, post("ListMembers", apiKey, `{`+team+`}`, http.StatusNotFound))
	api.check(failure, post("Kick", apiKey, `{"user": "bob"}`, http.StatusBadRequest))
	api.check(failure, post("Unban", "another key", `{"user_id": "bob"}`, http.StatusUnauthorized))
}
