package catalog

import (
	"crypto/rand"
	"encoding/base64"
	"time"

	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// NewAccessKey returns a key for a Web PubSub instance.
func NewAccessKey() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	return base64.StdEncoding.EncodeToString(key)
}

// ReplaceCredentials voids every token that was issued before a time, and gives each Web PubSub instance new keys.
func ReplaceCredentials(c *storev1.Catalog, tokensValidFrom time.Time) {
	c.TokensValidFromMicros = max(c.TokensValidFromMicros, tokensValidFrom.UnixMicro())
	for _, instance := range c.PubSubs {
		instance.PrimaryKey = NewAccessKey()
		instance.SecondaryKey = NewAccessKey()
	}
}
