package replica

import (
	"slices"
	"sync"
	"time"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// A probation decides for whom a replica that has just started may vote, itself included.
//
// Its whole disk may have been rolled back, so its own log does not show what it has acknowledged. Until a leader has
// told it what is committed, it therefore votes for no log that is behind that of another voter. It normally considers
// only those that can be reached. Once it is in doubt, it waits for all, of which one has each committed entry.
type probation struct {
	// patience is how long a voter has to answer, once another has.
	patience time.Duration
	// trusted is the operator's word that the data is the node's latest.
	trusted bool
	// prompted asks for the others to be polled soon.
	prompted chan struct{}

	mu sync.Mutex
	// voters are the others. They are nil until the replica's configuration has been read.
	voters []string
	// doubt says why the data may be old, or is empty.
	doubt string
	// floor is committed, so it costs nothing to refuse a candidate that lacks it.
	floor       position
	vouchedFor  bool
	firstAnswer time.Time
	peers       map[string]peerPosition
}

// A peerPosition is what came of asking one node.
type peerPosition struct {
	// answer is the latest, or nil.
	answer   *peerv1.PositionResponse
	answered time.Time
	// failed is when the latest call that failed had begun.
	failed time.Time
}

func newProbation(patience time.Duration, trusted bool) *probation {
	return &probation{patience: patience, trusted: trusted, prompted: make(chan struct{}, 1), peers: map[string]peerPosition{}}
}

func (p *probation) setVoters(others []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.voters = others
}

// suspect gives a reason to think that the data is old.
func (p *probation) suspect(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.doubt == "" && !p.trusted {
		p.doubt = reason
	}
}

// vouch ends the probation of a replica that leads, or that has nothing to forget.
func (p *probation) vouch() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.vouchedFor = true
}

func (p *probation) noteAnswer(node string, answer *peerv1.PositionResponse, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vouchedFor {
		return
	}
	if p.firstAnswer.IsZero() {
		p.firstAnswer = now
	}
	p.peers[node] = peerPosition{answer: answer, answered: now}
	if committed := positionOf(answer.Committed); p.floor.before(committed) {
		p.floor = committed
	}
	p.vouchedFor = answer.Leading
}

func (p *probation) noteFailure(node string, asked time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.peers[node]
	known.failed = asked
	p.peers[node] = known
}

// prompt notes a sign of life from a node, whose answer may be all that is missing.
func (p *probation) prompt(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vouchedFor || p.peers[node].answer != nil && p.peers[node].failed.IsZero() {
		return
	}
	select {
	case p.prompted <- struct{}{}:
	default:
	}
}

// allows reports whether the replica may vote for a log that ends at a position.
func (p *probation) allows(last position, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last.before(p.floor) {
		return false
	}
	if p.vouchedFor {
		return true
	}
	return p.voters != nil && !slices.ContainsFunc(p.voters, func(node string) bool { return p.objects(p.peers[node], last, now) })
}

// objects reports whether a voter has a better log than a candidate, or has yet to say.
func (p *probation) objects(voter peerPosition, last position, now time.Time) bool {
	isAhead := last.before(positionOf(voter.answer.GetLast()))
	switch {
	case p.doubt != "":
		return voter.answer == nil || isAhead
	case voter.answer != nil:
		// One that cannot be elected must not keep the others from it.
		return isAhead && voter.answer.CanStand && voter.failed.IsZero() && now.Sub(voter.answered) < slowPollPause+p.patience
	case p.firstAnswer.IsZero():
		return true
	default:
		// An earlier call may have failed only because gossip had not yet found the cluster.
		return !voter.failed.After(p.firstAnswer) && now.Sub(p.firstAnswer) < p.patience
	}
}

// allowsAlone reports whether a group's only voter may elect itself. It needs an answer from each node that is up, and
// once it is in doubt, from all that are known. No log can be ahead of a sole voter's, so one that is proves the data old.
func (p *probation) allowsAlone(last position, up, known []string, settled bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.peers {
		if last.before(positionOf(other.answer.GetLast())) {
			p.doubt = "another node has later entries of a group in which this one had the only vote"
			return false
		}
	}
	isSilent := func(node string) bool { return p.peers[node].answer == nil }
	switch {
	case p.vouchedFor:
		return true
	case p.doubt != "":
		return settled && !slices.ContainsFunc(known, isSilent)
	}
	return !slices.ContainsFunc(up, isSilent)
}

// cause says why the data may be old, unless a leader has spoken since.
func (p *probation) cause() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vouchedFor {
		return ""
	}
	return p.doubt
}

// outcome reports whether the replica has been vouched for, and the entry that it must then reach.
func (p *probation) outcome() (floor position, vouchedFor bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.floor, p.vouchedFor
}

// withholding says why the replica waits for voters that have not answered, or is empty.
func (p *probation) withholding() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vouchedFor || !slices.ContainsFunc(p.voters, func(node string) bool { return p.peers[node].answer == nil }) {
		return ""
	}
	return p.doubt
}
