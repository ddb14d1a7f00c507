package backup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/engine/kv"
	"github.com/perdure-dev/perdure/actors/job"
	"github.com/perdure-dev/perdure/cluster/catalog"
	"github.com/perdure-dev/perdure/cluster/membership"
	"github.com/perdure-dev/perdure/cluster/replica"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

var groupName = regexp.MustCompile(`^(catalog|meter|shard-(0|[1-9][0-9]{0,3}))$`)

// credentialsLevel is the first feature level whose nodes refuse the tokens from before a restore.
const credentialsLevel = 2

// RestoreOptions say how an archive is restored.
type RestoreOptions struct {
	// KeepCredentials leaves tokens and Web PubSub keys as valid as they were at the backup.
	KeepCredentials bool
	// CancelJobs stops the bulk jobs that were under way at the backup. OnJob, if set, is told of each in any case.
	CancelJobs bool
	OnJob      func(*storev1.Job)
	// Progress is told how many of the archive's bytes have been read.
	Progress func(read int64)
}

// Restore makes an empty directory the data directory of a lone node, in a new cluster, that holds what an archive does.
// It returns that cluster's catalog.
func Restore(archive *io.SectionReader, dir string, options RestoreOptions) (*storev1.Catalog, error) {
	if err := Verify(archive); err != nil {
		return nil, fmt.Errorf("the backup was refused: %w", err)
	}
	format, err := formatOf(archive)
	if err != nil {
		return nil, err
	}
	r := &restoration{options: options, dir: filepath.Join(dir, membership.GroupsDir), format: format, imports: map[string]*replica.Import{}, whole: map[string]bool{}}
	if !options.KeepCredentials {
		r.format = max(format, credentialsLevel)
		// An identity provider dates its tokens in whole seconds.
		r.tokensValidFrom = time.Now().Truncate(time.Second).Add(time.Second)
	}
	err = membership.Found(dir, r.format, func(node, cluster string) error {
		r.node = node
		r.cluster = cluster
		return r.store(archive)
	})
	if err != nil {
		return nil, err
	}
	// A token that is made once this has returned must be valid.
	time.Sleep(min(time.Until(r.tokensValidFrom), time.Second))
	return r.catalog, nil
}

type restoration struct {
	options            RestoreOptions
	dir, node, cluster string
	format             uint32
	imports            map[string]*replica.Import
	whole              map[string]bool
	catalog            *storev1.Catalog
	// tokensValidFrom is zero if the credentials are kept.
	tokensValidFrom time.Time
}

func (r *restoration) store(archive *io.SectionReader) error {
	err := readPages(archive, r.options.Progress, r.add)
	for _, in := range r.imports {
		err = errors.Join(err, in.Close())
	}
	if err != nil {
		return err
	}
	if r.catalog == nil {
		return errors.New("the backup has no catalog")
	}
	for _, group := range r.catalog.Groups {
		if !r.whole[group.Name] {
			return fmt.Errorf("the backup lacks %s", group.Name)
		}
	}
	return replica.SyncDir(r.dir)
}

func (r *restoration) add(page *storev1.BackupPage) (err error) {
	if !groupName.MatchString(page.Group) {
		return fmt.Errorf("the backup holds an unknown group, %.40q", page.Group)
	}
	in := r.imports[page.Group]
	if in == nil {
		if in, err = replica.NewImport(filepath.Join(r.dir, page.Group), r.node); err != nil {
			return err
		}
		r.imports[page.Group] = in
	}
	for i, key := range page.Keys {
		switch {
		case page.Group != catalog.GroupCatalog:
		case string(key) == catalog.RecordKey:
			page.Values[i], err = r.adopt(page.Values[i])
		case strings.HasPrefix(string(key), kv.JobPrefix):
			page.Values[i], err = r.adoptJob(page.Values[i])
		}
		if err != nil {
			return err
		}
	}
	r.whole[page.Group] = page.Last
	return in.Put(page.Keys, page.Values)
}

func (r *restoration) adoptJob(stored []byte) ([]byte, error) {
	j := new(storev1.Job)
	if err := proto.Unmarshal(stored, j); err != nil || !j.Confirmed || job.HasEnded(j) {
		return stored, err
	}
	if r.options.OnJob != nil {
		r.options.OnJob(j)
	}
	if r.options.CancelJobs {
		j.State = job.Canceling
		j.SentThrough = nil // It repeats no request.
	}
	return proto.Marshal(j)
}

// adopt gives the catalog to the new node.
func (r *restoration) adopt(stored []byte) ([]byte, error) {
	c := new(storev1.Catalog)
	if err := proto.Unmarshal(stored, c); err != nil {
		return nil, err
	}
	c.ClusterId, c.Members = r.cluster, []*storev1.Member{{Id: r.node}}
	c.Departed = nil
	// A salvaged catalog may be older than the shards' data.
	c.Level = max(c.Level, r.format)
	catalog.GiveUpSplit(c)
	for _, group := range c.Groups {
		group.Nodes, group.Outgoing = []string{r.node}, nil
	}
	// The shards will use again the numbers that came after the backup, so tokens that name those must stop working.
	_, _ = rand.Read(c.Secret) // It never fails.
	if !r.tokensValidFrom.IsZero() {
		catalog.ReplaceCredentials(c, r.tokensValidFrom)
	}
	r.catalog = c
	return proto.Marshal(c)
}
