package auth

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/perdure-dev/perdure/actors/fault"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

const (
	idPrefix       = "pt-"
	maxRevocations = 10_000
	maxNameBytes   = 256
)

func (i *Identity) revokedIn(c *storev1.Catalog) bool {
	if _, revoked := c.RevokedTokens[i.TokenID]; revoked {
		return true
	}
	at, revoked := c.RevokedSubjects[i.Subject]
	return revoked && i.Issued.UnixMicro() <= at
}

// checkIssuedSinceRestore refuses a token whose revocation a restored backup could lack.
func (i *Identity) checkIssuedSinceRestore(c *storev1.Catalog) error {
	if c.TokensValidFromMicros == 0 || i == anyone || i.Issued.UnixMicro() >= c.TokensValidFromMicros {
		return nil
	}
	restored := time.UnixMicro(c.TokensValidFromMicros).UTC().Format(time.RFC3339)
	if i.Issued.IsZero() {
		return fault.Unauthenticated.Errorf("this cluster was restored from a backup at %s, and the token has no iat claim to show that it is newer", restored)
	}
	return fault.Unauthenticated.Errorf("this cluster was restored from a backup at %s, and accepts no token from before that; get a new one", restored)
}

// Revoke records in a catalog that one token is void, or else every token that a subject has been given until now.
func Revoke(c *storev1.Catalog, tokenID, subject string, now time.Time) error {
	if (tokenID == "") == (subject == "") || len(tokenID)+len(subject) > maxNameBytes {
		return fault.Invalid.Errorf("name either a token's id or a subject, in at most %d bytes", maxNameBytes)
	}
	// The day allows for a node whose clock is behind.
	maps.DeleteFunc(c.RevokedTokens, func(id string, _ int64) bool { return expiredBefore(id, now.Add(-24*time.Hour)) })
	if subject != "" {
		c.RevokedSubjects = with(c.RevokedSubjects, subject, max(now.UnixMicro(), c.RevokedSubjects[subject]))
	} else {
		c.RevokedTokens = with(c.RevokedTokens, tokenID, now.UnixMicro())
	}
	if len(c.RevokedTokens) > maxRevocations || len(c.RevokedSubjects) > maxRevocations {
		return fault.Exhausted.Errorf("the cluster holds its limit of %d such revocations; replace the auth key instead", maxRevocations)
	}
	return nil
}

func with(times map[string]int64, name string, at int64) map[string]int64 {
	if times == nil {
		times = map[string]int64{}
	}
	times[name] = at
	return times
}

// expiredBefore reports whether the id is one of ours, of a token that had run out by a time.
func expiredBefore(id string, limit time.Time) bool {
	rest, ours := strings.CutPrefix(id, idPrefix)
	digits, _, _ := strings.Cut(rest, "-")
	expiry, err := strconv.ParseInt(digits, 36, 64)
	return ours && err == nil && expiry < limit.Unix()
}
