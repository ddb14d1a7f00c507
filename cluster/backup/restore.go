package backup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"time"

	"google.golang.org/protobuf/proto"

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
	r := &restoration{dir: filepath.Join(dir, membership.GroupsDir), format: format, imports: map[string]*replica.Import{}, whole: map[string]bool{}}
	if !options.KeepCredentials {
		r.format = max(format, credentialsLevel)
		// An identity provider dates its tokens in whole seconds.
		r.tokensValidFrom = time.Now().Truncate(time.Second).Add(time.Second)
	}
	err = membership.Found(dir, r.format, func(node, cluster string) error {
		r.node = node
		r.cluster = cluster
		return r.store(archive, options.Progress)
	})
	if err != nil {
		return nil, err
	}
	// A token that is made once this has returned must be valid.
	time.Sleep(min(time.Until(r.tokensValidFrom), time.Second))
	return r.catalog, nil
}

type restoration struct {
	dir, node, cluster string
	format             uint32
	imports            map[string]*replica.Import
	whole              map[string]bool
	catalog            *storev1.Catalog
	// tokensValidFrom is zero if the credentials are kept.
	tokensValidFrom time.Time
}

func (r *restoration) store(archive *io.SectionReader, progress func(read int64)) error {
	err := readPages(archive, progress, r.add)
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
		if page.Group == catalog.GroupCatalog && string(key) == catalog.RecordKey {
			if page.Values[i], err = r.adopt(page.Values[i]); err != nil {
				return err
			}
		}
	}
	r.whole[page.Group] = page.Last
	return in.Put(page.Keys, page.Values)
}

// adopt gives the catalog to the new node.
func (r *restoration) adopt(stored []byte) ([]byte, error) {
	c := new(storev1.Catalog)
	if err := proto.Unmarshal(stored, c); err != nil {
		return nil, err
	}
	c.ClusterId, c.Members = r.cluster, []*storev1.Member{{Id: r.node}}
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
