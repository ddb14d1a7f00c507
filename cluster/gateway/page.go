package gateway

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/perdure-dev/perdure/actors/engine/page"
	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// A read that has found nothing for this long gives an empty page, and a token.
	pagePatience = 2 * time.Second
)

// Page is one page of a read over all shards.
type Page struct {
	Rows []*peerv1.Row
	// After is the token that goes on after it. It is nil if it is empty and the last.
	After *wrapperspb.StringValue
	More  bool
}

// Next returns the token of the next page, which is nil after the last.
func (p Page) Next() *wrapperspb.StringValue {
	if !p.More {
		return nil
	}
	return p.After
}

// pageTokens carry positions to clients and back, for one kind of read.
type pageTokens struct {
	view    *catalog.View
	purpose string
}

func (t pageTokens) sign(position []byte) *wrapperspb.StringValue {
	return wrapperspb.String(t.view.Sign(t.purpose, &peerv1.Row{Position: position}))
}

// read returns nil for no token.
func (t pageTokens) read(token string) ([]byte, error) {
	last := new(peerv1.Row)
	if token != "" && !t.view.Verify(t.purpose, token, last) {
		return nil, fault.Invalid.Errorf("the continuation token is not one that this task hub gave out for this kind of query; start again without it")
	}
	return last.Position, nil
}

func pageSize(asked int) uint32 {
	if asked <= 0 {
		return defaultPageSize
	}
	return uint32(min(asked, maxPageSize))
}

// fill reads on from a token until it has rows, or the end, or has taken long enough.
func (t pageTokens) fill(token string, size uint32, read func(after []byte) (page.Merged, error)) (Page, error) {
	after, err := t.read(token)
	if err != nil {
		return Page{}, err
	}
	for began := time.Now(); ; {
		found, err := read(after)
		if err != nil {
			return Page{}, err
		}
		found = found.Cut(int(size))
		switch {
		case found.Through == nil && len(found.Rows) == 0:
			return Page{}, nil
		case found.Through == nil:
			return Page{Rows: found.Rows, After: t.sign(found.Rows[len(found.Rows)-1].Position)}, nil
		case len(found.Rows) > 0 || time.Since(began) > pagePatience:
			return Page{Rows: found.Rows, After: t.sign(found.Through), More: true}, nil
		}
		after = found.Through
	}
}

// page reads one page of a scan, whose limit it fills in.
func (g *Gateway) page(ctx context.Context, hub *catalog.Hub, scan *peerv1.Scan, size int, token string) (Page, error) {
	scan.Limit = pageSize(size)
	tokens := pageTokens{g.view(), fmt.Sprint("page ", hub.Id, scan.Order)}
	return tokens.fill(token, scan.Limit, func(after []byte) (page.Merged, error) { return g.scan(ctx, hub, scan, after) })
}
