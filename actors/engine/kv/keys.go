package kv

import (
	"encoding/binary"
	"hash/fnv"
)

// This is the stored format of a shard. Each key belongs to the one package that is named above it.
// Numbers are eight bytes, big-endian, so that keys sort by them. Keys that start with a zero byte are the replica's.
const (
	// Package kv.
	CeilingKey = "\x01c" // The first sequence number that no leader has reserved.

	// Package mail.
	WatermarkPrefix = "\x01d" // + sending shard: the highest number applied from it.
	GenerationKey   = "\x01g" // The present generation of receipts.
	OutboxPrefix    = "\x01o" // + receiving shard + sequence: Envelope.
	ReceiptPrefix   = "\x01r" // + generation + request id, or the digest of a start: Receipt.

	// Package shardmap.
	ArrivedKey   = "\x01a" // On the new shard of a split: the position up to which all actors have come.
	DepartureKey = "\x01e" // On the old shard: Departure.
	ShardMapKey  = "\x01m" // ShardMap, from the first split on.

	// Package queue.
	StrayPrefix = "\x01s" // + ticket: Stray.

	// Package host.
	HeldMailPrefix   = "\x01h" // + sequence: an Envelope for the actor that a split is packing.
	UpgradeCursorKey = "\x01n" // While the actors from level 1 are being brought up: the key of the next to look at.
	LevelKey         = "\x01v" // The feature level, from 2 on.

	// Package audit, in the catalog's group too.
	AuditPrefix      = "\x01u" // + time + number: AuditRecord.
	AuditIndexPrefix = "\x01i" // + hash of an instance's id + time + number: nothing.

	// HubsPrefix is followed by a hub's id and one of its tables, so that a hub is deleted as one range.
	HubsPrefix = "\x02"
)

// The keys of package automation, which runs in the catalog's group. That group also has receipts.
const (
	CronPrefix       = "\x03c" // + hub + name in lower case: Cron.
	CronStartPrefix  = "\x03s" // + hub + name in lower case: ExecutionStartedEvent.
	JobPrefix        = "\x03j" // + job: Job.
	LastJobKey       = "\x03n" // The highest number that a job has had.
	JobTargetPrefix  = "\x03t" // + job + creation time + id: JobTarget.
	JobProblemPrefix = "\x03p" // + job + creation time + id: JobProblem.
)

// The tables of a hub.
const (
	// Package state.
	ActorTable        = "a" // + id: Actor.
	CreatedTable      = "c" // + class + creation time + id: status and name.
	CancellationTable = "d" // + sequence: Cancellation.
	FinishedTable     = "f" // + status + completion time + id: nothing.
	TagTable          = "g" // + hash of a key + hash of its value + creation time + id: nothing.
	HistoryTable      = "h" // + run + part: HistoryPart.
	InboxTable        = "i" // + run + which inbox + sequence: Mail.
	ActivityTable     = "k" // + id + zero + sequence: Activity.
	LinkTable         = "n" // + id + zero + child's id + zero + link's id: Link.
	PayloadTable      = "p" // + id + zero + which payload: text.
	UnknownQueueTable = "q" // + name: UnknownQueue.
	SizeTable         = "s" // The hub's bytes.
	SliceTable        = "u" // + run + slice: an OrchestratorResponse with some of a large turn's actions.

	// Package queue.
	LaneTable      = "l" // + lane: Lane.
	KeyTable       = "x" // + lane + key: KeyLine.
	KeyTurnTable   = "y" // + lane + sequence: KeyTurn.
	KeyedWorkTable = "z" // + key line + sequence: WorkRef.
	WorkTable      = "w" // + lane + sequence: WorkRef.

	// Package timer.
	OwnedTimerTable = "o" // + run + time + sequence: nothing or, until it has been unpacked after a split, Timer.
	TimerTable      = "t" // + time + sequence: Timer.
)

// Hub is the prefix of one hub's keys.
type Hub string

// HubKeys returns the prefix of the hub with an id.
func HubKeys(id uint64) Hub { return Hub(Key(HubsPrefix, id)) }

// Key returns a key, or a prefix, in one of the hub's tables.
func (h Hub) Key(table string, numbers ...uint64) string {
	var buffer [40]byte
	key := append(buffer[:0], h...)
	key = append(key, table...)
	return string(appendNumbers(key, numbers))
}

const hubBytes = len(HubsPrefix) + NumberBytes

// CutHub returns the id of the hub whose prefix a string begins with, and what follows that.
func CutHub(key string) (hub uint64, rest string) {
	return NumberAt(key[len(HubsPrefix):]), key[hubBytes:]
}

// TableOf returns the table of a hub's key.
func TableOf(key string) string { return key[hubBytes : hubBytes+1] }

// Key appends numbers to a prefix.
func Key(prefix string, numbers ...uint64) string {
	var buffer [144]byte
	return string(appendNumbers(append(buffer[:0], prefix...), numbers))
}

func appendNumbers(key []byte, numbers []uint64) []byte {
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// Hash stands for a text in a key. Two texts may share one.
func Hash(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}

// NumberBytes is the length of a number in a key.
const NumberBytes = 8

// NumberAt reads the number at the start of part of a key.
func NumberAt(key string) uint64 { return binary.BigEndian.Uint64([]byte(key[:NumberBytes])) }

// LastNumber reads the number at the end of a key.
func LastNumber(key string) uint64 { return NumberAt(key[len(key)-NumberBytes:]) }

// PrefixEnd returns the first key after all those with a prefix, which must not be all 0xff.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return string(end)
}
