// Package dashboard serves the web pages at "/". They are the same for everyone and hold no data: in the browser they
// call the admin service, with the user's token and roles.
//
// The files are served as they are written, with no build step. Their policy lets them load nothing from elsewhere and
// turn no text into markup or code.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/rpc/auth"
)

//go:embed static
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The system's own table may be wrong, and a browser refuses a module of another type.
var types = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// Mount serves the page at "/", and what it loads under "/dashboard/".
func Mount(mux *auth.Mux) error {
	return fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.ReadFile(name)
		route := "/dashboard" + strings.TrimPrefix(name, "static")
		if name == "static/index.html" {
			route = "/{$}"
		}
		mux.Handle("GET "+route, serve(content, types[path.Ext(name)]))
		return err
	})
}

func serve(content []byte, contentType string) http.HandlerFunc {
	tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Type", contentType)
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		// A browser asks each time, so that an upgrade never leaves it with files of two releases.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}
