package replica

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/perdure-dev/perdure/cluster/beat"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// A replica on probation asks ever more slowly, and starts over at a sign of life.
	quickPollPause = 10 * time.Millisecond
	slowPollPause  = 500 * time.Millisecond
	// Afterwards it only tells the others how far it has come.
	steadyPollPause = 2 * time.Second
	pollTimeout     = 10 * time.Second
	// withholdingWarning is how long a replica withholds its vote before it says so.
	withholdingWarning = 3 * time.Second
)

// A poller compares a replica's position with those of the rest of its group.
type poller struct {
	replica  *Replica
	raftNode *raftNode
	calls    sync.WaitGroup
	// asking holds the nodes to which a call is under way, so that a frozen one holds up no other.
	asking sync.Map
	// triedAt is when a replica that is held first saw that the search for neighbors had been round once.
	triedAt time.Time
}

// beginProbation runs before Raft starts. Below format 2 the other nodes may not know the poll, so there is no probation.
func (r *Replica) beginProbation(isNew bool) {
	cfg := r.host.cfg
	r.probation = newProbation(cfg.ElectionTimeout, cfg.TrustData)
	r.store.keepsHistory.Store(cfg.HasFormat2 != nil && cfg.HasFormat2())
	switch {
	case isNew || !r.store.keepsHistory.Load():
		r.probation.vouch()
	case r.host.isCopy(r.group):
		r.probation.suspect("its files are copies of those that it last ran on")
		return
	}
	r.markFiles()
}

func (r *Replica) pollGroup(rn *raftNode) {
	p := &poller{replica: r, raftNode: rn}
	defer p.calls.Wait()
	began := time.Now()
	warn := sync.OnceFunc(func() {
		r.logger.Warn("a replica may be out of date, so it gives no vote until a leader or all other voters have answered; start them, "+
			"or if one is gone for good and this is the node's latest data, start it once with --trust-data-dir", "cause", r.withholding())
	})
	for pause := quickPollPause; ; pause = min(pause*3/2, slowPollPause) {
		if r.leadership.Load() != nil {
			r.probation.vouch()
		}
		if r.withholding() != "" && time.Since(began) > withholdingWarning {
			warn()
		}
		wait := pause
		if r.hasPassedProbation(rn) {
			wait = beat.Until(steadyPollPause)
			if !r.filesAreMarked {
				r.markFiles()
			}
		}
		p.askAll()
		select {
		case <-time.After(wait):
		case <-r.probation.prompted:
			pause = quickPollPause
			time.Sleep(pause)
		case <-rn.ctx.Done():
			return
		}
	}
}

func (r *Replica) hasPassedProbation(rn *raftNode) bool {
	floor, vouchedFor := r.probation.outcome()
	return vouchedFor && rn.AppliedIndex() >= floor.index
}

func (p *poller) askAll() {
	r := p.replica
	if !r.store.keepsHistory.Load() {
		if r.host.cfg.HasFormat2 == nil || !r.host.cfg.HasFormat2() {
			return
		}
		r.store.keepsHistory.Store(true)
	}
	var others []string
	voters := []string{}
	configuration := p.raftNode.GetConfiguration().Configuration()
	for _, server := range configuration.Servers {
		node := string(server.ID)
		if node == r.host.cfg.Network.Self() {
			continue
		}
		others = append(others, node)
		if server.Suffrage == raft.Voter {
			voters = append(voters, node)
		}
	}
	switch {
	case !p.raftNode.held.Load():
		r.probation.setVoters(voters)
	case r.isSoleVoter(configuration):
		others = p.reviewHold(others)
	default:
		r.probation.setVoters(voters)
		p.endHold()
	}
	if err := r.peerMarks.save(others); err != nil {
		r.logger.Debug("the others' watermarks will be written later", "cause", err)
	}
	for _, node := range others {
		if _, busy := p.asking.LoadOrStore(node, true); !busy {
			p.calls.Go(func() {
				defer p.asking.Delete(node)
				p.ask(node)
			})
		}
	}
}

func (p *poller) ask(node string) {
	r := p.replica
	ctx, cancel := context.WithTimeout(p.raftNode.ctx, pollTimeout)
	defer cancel()
	_, vouchedFor := r.probation.outcome()
	asked := time.Now()
	answer, err := r.host.position.Call(ctx, node, &peerv1.PositionRequest{
		Group: r.group, Applied: p.raftNode.AppliedIndex(), AppliedTerm: r.store.progress.Load().term, WantsPositions: !vouchedFor,
	})
	if err != nil {
		r.probation.noteFailure(node, asked)
		return
	}
	if answer.CallerReached > p.raftNode.LastIndex() {
		r.probation.suspect("another node has seen it further along")
	}
	// Where two histories have parted, the replica that has just come back is the one to stop.
	if (answer.Leading || !vouchedFor) && r.checkHistory(p.raftNode.Raft, answer.History) != nil {
		return
	}
	r.probation.noteAnswer(node, answer, time.Now())
}
