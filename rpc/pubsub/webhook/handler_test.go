package webhook

import (
	"net/url"
	"testing"

	pubsubv1 "github.com/perdure-dev/perdure/proto/perdure/pubsub/v1"
)

// No name moves an accepted template to another host, and its redacted form keeps no credential or query.
func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{
		"https://app.example/{hub}/{event}?code=secret#more", "http://me:secret@app.example:81/a@b", "http://{hub}.example", "http://{event}@app.example?x",
	} {
		f.Add(seed, "lobby", "/@other.example#")
	}
	f.Fuzz(func(t *testing.T, template, hub, event string) {
		if CheckHandler(&pubsubv1.EventHandler{UrlTemplate: template}) != nil {
			return
		}
		checked, err := url.Parse(expand(template, "a", "a"))
		if err != nil {
			t.Fatal(err)
		}
		if called, err := url.Parse(expand(template, "h"+hub, "e"+event)); err == nil && (called.Host != checked.Host || called.Scheme != checked.Scheme) {
			t.Fatalf("%v became %v", checked, called)
		}
		shown, err := url.Parse(expand(Redact(template), "a", "a"))
		if err != nil || shown.Host != checked.Host {
			t.Fatalf("it is shown as %v: %v", shown, err)
		}
		for _, part := range []string{shown.User.String(), shown.RawQuery, shown.Fragment} {
			if part != "" && part != "..." {
				t.Fatalf("%v shows %q", shown, part)
			}
		}
	})
}
