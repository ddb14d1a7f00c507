package frame

import (
	"bytes"
	"testing"
)

func TestTextIsCopiedOnlyWhenQuotingWouldNotChangeIt(t *testing.T) {
	for position := range 19 {
		for value := range 256 {
			text := []byte("plain text, é and more")
			text[position] = byte(value)
			quoted := appendQuoted(nil, text)
			if want := bytes.Equal(quoted[1:len(quoted)-1], text); needsNoEscape(text) != want || needsNoEscape(text[position:position+1]) && value < ' ' {
				t.Fatalf("%q is quoted as %s", text, quoted)
			}
		}
	}
}
