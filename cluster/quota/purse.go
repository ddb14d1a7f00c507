package quota

import "time"

// A purse asks ahead for as many tokens as it spends in this time.
const foresight = 100 * time.Millisecond

// purse holds one spender's grants, and decides when to ask for more.
type purse struct {
	// grants is in order of expiry.
	grants []held
	asking bool
	plenty bool
	// spent counts the tokens spent since the last ask, and granted is the size of the last grant.
	spent, granted int
	lastAsk        time.Duration
}

type held struct {
	tokens  int
	expires time.Duration
}

func (p *purse) balance(now time.Duration) (tokens int) {
	for len(p.grants) > 0 && (p.grants[0].tokens == 0 || p.grants[0].expires <= now) {
		p.grants = p.grants[1:]
	}
	for _, g := range p.grants {
		tokens += g.tokens
	}
	return tokens
}

// spend takes a token for one of a number of items that could leave now. It also says how many to ask for, if any.
func (p *purse) spend(now time.Duration, ready int) (ok bool, ask int) {
	balance := p.balance(now)
	if ok = balance > 0; ok {
		p.grants[0].tokens--
		p.spent++
	} else {
		ask = ready
	}
	if p.plenty && balance <= p.granted/2 {
		ask = max(ask, int(time.Duration(p.spent)*foresight/max(now-p.lastAsk, foresight/4)))
	}
	if p.asking || ask == 0 {
		return ok, 0
	}
	p.asking, p.spent, p.lastAsk = true, 0, now
	return ok, ask
}

// receive takes the answer to a request that was sent at a time.
func (p *purse) receive(sent time.Duration, g grant) {
	p.asking, p.plenty, p.granted = false, g.plenty, g.tokens
	p.grants = append(p.grants, held{g.tokens, g.expiry(sent)})
}

// expiry is never later than a lifetime after the grant was made, however long the messages took.
// The time that it was held is discounted, since another clock measured it.
func (g grant) expiry(sent time.Duration) time.Duration {
	return sent + g.held - g.held/1000 + GrantLifetime
}
