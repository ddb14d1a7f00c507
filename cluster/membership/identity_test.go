package membership

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/perdure-dev/perdure/cluster/catalog"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func openIdentity(t *testing.T, dir string) *Identity {
	t.Helper()
	id, err := OpenIdentity(dir)
	check(t, err)
	return id
}

func TestADirectoryKeepsItsNodeAndItsPinAndNumbersItsStarts(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	first := openIdentity(t, dir)
	check(t, first.Pin(catalog.LatestLevel))
	check(t, first.Pin(catalog.FirstLevel))
	check(t, first.Close())

	second := openIdentity(t, dir)
	defer second.Close()
	want := record{Format: catalog.LatestLevel, Node: first.Node(), Boot: second.Boot()}
	if got := second.current(); got != want || got.Node == "" || got.Boot <= first.Boot() {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestADirectoryOpensOnlyOnceAtATime(t *testing.T) {
	dir := t.TempDir()
	id := openIdentity(t, dir)
	defer id.Close()
	_, err := OpenIdentity(dir)
	wantError(t, err, "in use")
}

func TestAnIdentityThatCannotBeUsedIsRefusedAndLeftAlone(t *testing.T) {
	newer := fmt.Sprintf(`{"format":%d,"node":"a"}`, catalog.LatestLevel+1)
	for content, want := range map[string]string{
		"":             "is damaged",
		`{"format":1`:  "is damaged",
		`{"format":1}`: "is damaged",
		newer:          "run a newer release",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, identityFile)
		check(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := OpenIdentity(dir)
		wantError(t, err, want)
		after, err := os.ReadFile(path)
		check(t, err)
		if string(after) != content {
			t.Errorf("%q was rewritten as %q", content, after)
		}
	}
}

func TestDataWithNoIdentityIsNotGivenANewOne(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, GroupsDir), 0o700))
	_, err := OpenIdentity(dir)
	wantError(t, err, "is missing from a directory that holds data")
}

func TestAChangeThatCannotBeSavedDoesNotShow(t *testing.T) {
	dir := t.TempDir()
	id := openIdentity(t, dir)
	defer id.Close()
	path := filepath.Join(dir, identityFile)
	check(t, os.Remove(path))
	check(t, os.Mkdir(path, 0o700))

	wantError(t, id.Pin(catalog.LatestLevel), "save the node's identity")
	if id.Format() != catalog.FirstLevel {
		t.Errorf("the format is %d, which is not on disk", id.Format())
	}
}

func TestFoundNeedsAnEmptyDirectoryAndLeavesItEmptyIfItFails(t *testing.T) {
	dir := t.TempDir()
	wantError(t, Found(dir, catalog.FirstLevel, func(_, _ string) error { return errors.New("no room") }), "no room")

	want := record{Format: catalog.LatestLevel}
	store := func(node, cluster string) error {
		want.Node = node
		want.Cluster = cluster
		return nil
	}
	check(t, Found(dir, catalog.LatestLevel, store))
	wantError(t, Found(dir, catalog.LatestLevel, store), "is not empty")

	id := openIdentity(t, dir)
	defer id.Close()
	want.Boot = id.Boot()
	if got := id.current(); got != want || got.Cluster == "" {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
