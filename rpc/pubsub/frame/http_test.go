package frame

import (
	"bytes"
	"maps"
	"net/http"
	"testing"
)

// A payload that passes the checks is the same after a trip through a webhook's headers.
func FuzzHTTP(f *testing.F) {
	f.Add("Application/JSON; charset=utf-8", "Trace-Id", "7", []byte("\ufeff[1]"))
	f.Add("text/plain", "a b", "\r\n", []byte("é"))
	f.Add("", "k", "", []byte{0xff})
	f.Fuzz(func(t *testing.T, contentType, key, value string, body []byte) {
		header := http.Header{"Content-Type": {contentType}}
		header.Set(metadataHeader+key, value)
		first := FromHTTP(header, body)
		if first.Type == 0 || CheckData(first.Type, first.Data) != nil || CheckMetadata(first.Metadata) != nil {
			return
		}
		header = http.Header{}
		first.Describe(header)
		if again := FromHTTP(header, first.Data); again.Type != first.Type || !bytes.Equal(again.Data, first.Data) || !maps.Equal(again.Metadata, first.Metadata) {
			t.Fatalf("%+v came back as %+v", first, again)
		}
	})
}
