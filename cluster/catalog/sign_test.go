package catalog

import (
	"bytes"
	"encoding/base64"
	"testing"

	"google.golang.org/protobuf/proto"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A token is good only as it was signed, for its purpose, in its cluster.
func FuzzVerify(f *testing.F) {
	ours, theirs := ViewOf(&storev1.Catalog{Secret: []byte("ours")}), ViewOf(&storev1.Catalog{Secret: []byte("theirs")})
	f.Add("", uint(0))
	f.Add("not base64!", uint(9))
	f.Add(theirs.Sign("page", &peerv1.Row{}), uint(200))
	f.Fuzz(func(t *testing.T, text string, bit uint) {
		read := new(peerv1.Row)
		if ours.Verify("page", text, read) {
			t.Fatalf("%q passed for a token", text)
		}
		row := &peerv1.Row{Position: []byte(text)}
		token := ours.Sign("page", row)
		if !ours.Verify("page", token, read) || !proto.Equal(read, row) {
			t.Fatalf("%v came back as %v", row, read)
		}
		raw, _ := base64.RawURLEncoding.DecodeString(token)
		flipped := bytes.Clone(raw)
		flipped[bit/8%uint(len(raw))] ^= 1 << (bit % 8)
		if ours.Verify("page", base64.RawURLEncoding.EncodeToString(flipped), read) || ours.Verify("page", token[:bit%uint(len(token))], read) ||
			ours.Verify("completion", token, read) || theirs.Verify("page", token, read) {
			t.Fatalf("an altered or misplaced copy of %q passed", token)
		}
	})
}
