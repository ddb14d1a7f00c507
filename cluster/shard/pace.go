package shard

import "time"

const lingerTime = time.Millisecond

// batchPace saves a commit at each step of an orchestration on a quiet shard. A request that is alone in its batch
// waits a moment for the answer to the turn that it prompted, and the two are committed together.
type batchPace struct {
	requests      int
	turnHandedOut bool
	until         time.Time
	// quickWorkers says that the last turn was answered within that moment. Waiting for slower ones would gain nothing.
	quickWorkers bool
}

func (p *batchPace) noteRequest() {
	if p.requests++; p.requests == 1 {
		p.until = time.Now().Add(lingerTime)
	}
}

func (p *batchPace) lingers() bool {
	return p.quickWorkers && p.requests == 1 && p.turnHandedOut && time.Now().Before(p.until)
}
