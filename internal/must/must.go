// Package must turns an error into a panic, for tests and the programs that support them.
package must

// Do panics on an error.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get returns a value that came without an error.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}
