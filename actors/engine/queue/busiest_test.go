package queue

import (
	"fmt"
	"testing"

	"github.com/perdure-dev/perdure/actors/engine/kv"
)

func (f fixture) expectBusiest(want ...string) {
	f.t.Helper()
	busiest := f.BusiestKeys(f.Lane(charges))
	if len(busiest) != busiestPerLane {
		f.t.Fatalf("the busiest keys are %v", busiest)
	}
	for i := range want {
		if got := fmt.Sprintf("%s %d+%d", busiest[i].Key, busiest[i].Waiting, busiest[i].Leased); got != want[i] {
			f.t.Errorf("key %d is %q, want %q", i, got, want[i])
		}
	}
}

func TestTheBusiestKeysAreFoundAmongManyAndByANewLeader(t *testing.T) {
	store := kv.NewMemory()
	f := open(t, store)
	f.addKeyed("early", 7)
	for i := range 50 {
		f.addKeyed(fmt.Sprint("small-", i), 1)
	}
	f.addKeyed("the-last", 30)
	f.commit()
	f.takeNext()
	f.commit()
	f.expectBusiest("the-last 30+0", "early 6+1")

	open(t, store).expectBusiest("the-last 30+0", "early 7+0")
}
