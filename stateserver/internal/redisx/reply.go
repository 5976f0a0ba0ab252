package redisx

// Reply is the array that a script returns, or holds its one value. An element that is absent reads as zero.
type Reply []any

func element[T any](r Reply, i int) (value T) {
	if i < len(r) {
		value, _ = r[i].(T)
	}
	return value
}

// Str returns element i as text.
func (r Reply) Str(i int) string { return element[string](r, i) }

// Int returns element i as a number.
func (r Reply) Int(i int) int64 { return element[int64](r, i) }

// Uint returns element i as a number that is not negative.
func (r Reply) Uint(i int) uint64 { return uint64(r.Int(i)) }

// List returns element i as an array.
func (r Reply) List(i int) Reply { return element[[]any](r, i) }

// Strings returns element i as an array of text.
func (r Reply) Strings(i int) []string {
	list := r.List(i)
	values := make([]string, len(list))
	for j := range list {
		values[j] = list.Str(j)
	}
	return values
}

// Size returns the bytes of all the text in the reply.
func (r Reply) Size() (bytes int) {
	for _, value := range r {
		switch value := value.(type) {
		case string:
			bytes += len(value)
		case []byte:
			bytes += len(value)
		case []any:
			bytes += Reply(value).Size()
		}
	}
	return bytes
}
