package auth

import (
	"net/http"
	"testing"
)

func TestTheGuardRefusesWhatAForeignPageCouldSend(t *testing.T) {
	listed := Guard{"Tasks.example.com", "*.apps.example"}
	for _, c := range []struct {
		guard        Guard
		host, origin string
		admitted     bool
	}{
		{nil, "localhost:8080", "", true},
		{nil, "LOCALHOST.", "", true},
		{nil, "chat.localhost:8080", "", true},
		{nil, "[::1]:8080", "http://[::1]:8080", true},
		{nil, "10.0.0.2", "", true},
		{nil, "other.example:8080", "http://other.example:8080", false},
		{nil, "localhost.other.example", "", false},
		{nil, "localhost:8080", "http://other.example", false},
		{nil, "localhost:8080", "http://localhost:3000", false},
		{nil, "localhost:8080", "null", false},
		{listed, "tasks.example.com:443", "", true},
		{listed, "10.0.0.2:8080", "https://tasks.example.com", true},
		{listed, "a.apps.example", "", true},
		{listed, "otherapps.example", "", false},
		{listed, "a.apps.example", "https://b.apps.example", false},
		{Guard{"*"}, "any.example", "", true},
		{Guard{"*"}, "any.example", "https://other.example", false},
	} {
		request := &http.Request{Host: c.host, Header: http.Header{"Origin": {c.origin}}}
		if err := c.guard.Check(request); (err == nil) != c.admitted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
