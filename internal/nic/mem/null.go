package mem

// Null is the space behind the null memory key: it reads as zeros and forgets
// what is written.
type Null struct{}

// Read implements Space.
func (Null) Read(spans []Span) (int, error) {
	for _, s := range spans {
		clear(s.Data)
	}
	return len(spans), nil
}

// Write implements Space.
func (Null) Write(spans []Span) (int, error) { return len(spans), nil }

// Check implements Space.
func (Null) Check(_, _ uint64, _ bool) error { return nil }
