package backup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/membership"
	"github.com/perdure-dev/perdure/cluster/replica"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// A survivor is the best replica of one group that has been found.
type survivor struct {
	dir string
	replica.Remains
	// ceiling is the highest sequence number that a shard has reserved.
	ceiling uint64
	// received is the highest number that a shard has applied from each other one.
	received map[string]uint64
}

// survivors are by group.
type survivors map[string]*survivor

// Salvage writes an archive from the data directories of stopped nodes, for when their cluster's quorum is lost for good.
// It takes each group from the node that has most of it. That may lack the last writes, and shards may be of different moments.
// It returns sentences that say what it took, and what it knows to be missing.
func Salvage(dirs []string, out io.Writer) (findings []string, _ error) {
	best, cluster := survivors{}, ""
	// The directories' format decides, since a shard may hold data of a level that the catalog here has yet to show.
	var format uint32
	for _, dir := range dirs {
		groups, err := os.ReadDir(filepath.Join(dir, membership.GroupsDir))
		if err != nil {
			return nil, fmt.Errorf("%s is not a data directory: %w", dir, err)
		}
		identity, err := membership.OpenIdentity(dir)
		if err != nil {
			return nil, err
		}
		defer identity.Close()
		if cluster != "" && identity.Cluster() != cluster {
			return nil, fmt.Errorf("%s and %s belong to different clusters", dirs[0], dir)
		}
		cluster = identity.Cluster()
		format = max(format, identity.Format())
		for _, entry := range groups {
			// Another node may hold what this one has lost.
			if err := best.consider(dir, entry.Name()); err != nil && !errors.Is(err, replica.ErrIncomplete) {
				return nil, err
			}
		}
	}
	record, err := best.readCatalog()
	if err != nil {
		return nil, err
	}
	return best.describe(record), best.write(out, format)
}

func (s survivors) consider(dir, group string) error {
	if !groupName.MatchString(group) {
		return nil
	}
	return salvage(dir, group, func(remains replica.Remains, state kv.Snapshot) error {
		if s[group] != nil && s[group].Batches >= remains.Batches {
			return nil
		}
		found := &survivor{dir: dir, Remains: remains, received: map[string]uint64{}}
		s[group] = found
		if !strings.HasPrefix(group, catalog.GroupShard) {
			return nil
		}
		found.ceiling = kv.LoadNumber(state, kv.CeilingKey)
		for key := range kv.ScanPrefix(state, kv.WatermarkPrefix) {
			// A higher bit marks what the shard has forwarded in a split.
			sender := catalog.ShardGroup(uint32(kv.LastNumber(key) & kv.MaxShard))
			found.received[sender] = max(found.received[sender], kv.LoadNumber(state, key))
		}
		return nil
	})
}

// readCatalog fails unless every group that the catalog names has been found.
func (s survivors) readCatalog() (*storev1.Catalog, error) {
	if s[catalog.GroupCatalog] == nil {
		return nil, errors.New("none of these nodes holds the catalog")
	}
	record := new(storev1.Catalog)
	err := salvage(s[catalog.GroupCatalog].dir, catalog.GroupCatalog, func(_ replica.Remains, state kv.Snapshot) error {
		kv.Load(state, catalog.RecordKey, record)
		return nil
	})
	if err != nil {
		return nil, err
	}
	catalog.GiveUpSplit(record)
	for _, group := range record.Groups {
		if s[group.Name] == nil {
			return nil, fmt.Errorf("none of these nodes holds %s; add the data directory of one that does", group.Name)
		}
	}
	return record, nil
}

// highestSent returns the highest number that any shard has applied from one.
func (s survivors) highestSent(sender string) (highest uint64) {
	for _, receiver := range s {
		highest = max(highest, receiver.received[sender])
	}
	return highest
}

func (s survivors) describe(record *storev1.Catalog) (findings []string) {
	for _, group := range slices.Sorted(maps.Keys(s)) {
		found := s[group]
		findings = append(findings, fmt.Sprintf("Taking %s from %s, up to batch %d.", group, found.dir, found.Batches))
		if found.LacksLog {
			findings = append(findings, fmt.Sprintf("The log of %s is lost, so its data may be much older than the rest.", group))
		}
		if s.highestSent(group) > found.ceiling {
			findings = append(findings, fmt.Sprintf("Other shards have messages that %s sent later, so it lacks writes and may send some again.", group))
		}
	}
	if split := record.Split; split != nil {
		findings = append(findings, fmt.Sprintf("Instances were moving from %s to %s, and some may be on both or on neither.",
			catalog.ShardGroup(split.From), catalog.ShardGroup(split.To)))
	}
	return findings
}

func (s survivors) write(out io.Writer, format uint32) error {
	archive, err := newArchiveWriter(out, format)
	if err != nil {
		return err
	}
	for _, group := range slices.Sorted(maps.Keys(s)) {
		err := salvage(s[group].dir, group, func(_ replica.Remains, state kv.Snapshot) error { return eachPage(group, state, archive.add) })
		if err != nil {
			return err
		}
		last := &storev1.BackupPage{Group: group, Last: true}
		// The others would drop as repeats all new messages whose numbers they have passed. This replaces the earlier value.
		if sent := s.highestSent(group); sent > s[group].ceiling {
			last.Keys = [][]byte{[]byte(kv.CeilingKey)}
			last.Values = [][]byte{binary.AppendUvarint(nil, sent)}
		}
		if err := archive.add(last); err != nil {
			return err
		}
	}
	return archive.finish()
}

func salvage(dir, group string, fn func(replica.Remains, kv.Snapshot) error) error {
	scratch, err := os.MkdirTemp(dir, "salvage-")
	if err != nil {
		return err
	}
	if err = replica.Salvage(filepath.Join(dir, membership.GroupsDir, group), scratch, fn); err != nil {
		err = fmt.Errorf("read %s in %s: %w", group, dir, err)
	}
	return errors.Join(err, os.RemoveAll(scratch))
}
