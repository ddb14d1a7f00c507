package auth

import (
	"net/http"
	"testing"
)

func TestARouteWithNoRuleCannotBeAdded(t *testing.T) {
	for _, pattern := range []string{"/", "GET /debug/pprof/", "POST /dashboard/upload", "/perdure.admin.v1.NewService/"} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s was added", pattern)
				}
			}()
			new(Mux).Handle(pattern, http.NotFoundHandler())
		}()
	}
}
