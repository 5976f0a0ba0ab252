// Package jsonobject reads the JSON objects that other programs write: tokens, key sets and hooks' answers.
//
// It differs from decoding into a struct with encoding/json in three ways. Names are matched exactly, so "SUB" is not
// "sub", unless [ParseLenient] finds no "sub". A field that is given twice, with different values, is an error. And a
// value may have any form that common libraries give it, such as a number for an ID.
//
// Null counts as absent, and fields that nobody asks for may hold anything. Errors name the field and quote no value.
// An Object is for one goroutine.
package jsonobject

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/holdfast-im/holdfast/internal/plaintext"
)

// Field is a name and its value, as they were written.
type Field struct {
	Name  string
	Value json.RawMessage
}

var errNotObject = errors.New("not a JSON object")

// Fields returns the fields of an object in order, repeated ones too.
func Fields(data []byte) ([]Field, error) {
	object := gjson.ParseBytes(data) // Every login comes here, and json.Decoder's tokens cost several times as much.
	if !object.IsObject() || !json.Valid(data) {
		return nil, errNotObject
	}
	var fields []Field
	for name, value := range object.ForEach {
		fields = append(fields, Field{strings.ToValidUTF8(name.Str, "\uFFFD"), json.RawMessage(value.Raw)})
	}
	return fields, nil
}

// Object is a JSON object. Its methods return the zero value for a field that is absent or unreadable, and [Object.Err]
// tells the two apart.
type Object struct {
	fields  []Field
	lenient bool
	err     error
}

// Parse returns the object in data, or an empty one and an error.
func Parse(data []byte) (*Object, error) {
	fields, err := Fields(plaintext.Decode(data))
	return &Object{fields: fields}, err
}

// ParseLenient is [Parse] with the names of protobuf's JSON, where user_id is also userId. A field that has neither
// spelling is also found in another case, since the structs of Go and C# give "Action" unless they are told otherwise.
func ParseLenient(data []byte) (*Object, error) {
	o, err := Parse(data)
	o.lenient = true
	return o, err
}

// Err describes the first field that was asked for and could not be read.
func (o *Object) Err() error { return o.err }

func (o *Object) fail(name, problem string) {
	if o.err == nil {
		o.err = fmt.Errorf("%s %s", name, problem)
	}
}

// get returns a field's value, and whether it has one. kind says in words what decode accepts.
func get[T any](o *Object, name, kind string, decode func(json.RawMessage) (T, bool)) (value T, found bool) {
	var zero T
	for _, raw := range o.values(name) {
		next, ok := decode(raw)
		if !ok {
			o.fail(name, "is not "+kind)
			return zero, false
		}
		if found && !reflect.DeepEqual(value, next) {
			o.fail(name, "is given twice, with different values")
			return zero, false
		}
		value, found = next, true
	}
	return value, found
}

// values returns each value other than null that is given for a name.
func (o *Object) values(name string) []json.RawMessage {
	alias := name
	if o.lenient {
		alias = camelCase(name)
	}
	var exact, otherCase []json.RawMessage
	for _, f := range o.fields {
		switch {
		case string(f.Value) == "null":
		case f.Name == name || f.Name == alias:
			exact = append(exact, f.Value)
		case o.lenient && (strings.EqualFold(f.Name, name) || strings.EqualFold(f.Name, alias)):
			otherCase = append(otherCase, f.Value)
		}
	}
	if len(exact) == 0 {
		return otherCase
	}
	return exact
}

func camelCase(name string) string {
	before, after, found := strings.Cut(name, "_")
	if !found {
		return name
	}
	return before + strings.ToUpper(after[:1]) + camelCase(after[1:])
}
