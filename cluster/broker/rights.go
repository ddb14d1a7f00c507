package broker

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/perdure-dev/perdure/actors/fault"
	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

// Permission is something that a connection may be allowed to do to a group.
type Permission string

// The permissions, as roles and REST paths spell them.
const (
	JoinLeaveGroup Permission = "joinLeaveGroup"
	SendToGroup    Permission = "sendToGroup"
)

const (
	maxLiteralRules = 1000
	maxWildcards    = 5
)

// Rights say which groups a connection may join and send to.
type Rights struct {
	mu         sync.Mutex
	join, send rules
}

// A rule for one group overrides the others.
type rules struct {
	literal  map[string]bool
	patterns []*regexp.Regexp
	all      bool
}

// NewRights reads a connection's roles. Those that it does not know allow nothing.
func NewRights(roles []string) *Rights {
	rights := new(Rights)
	for _, role := range roles {
		for _, permission := range []Permission{JoinLeaveGroup, SendToGroup} {
			r := rights.rules(permission)
			switch scope, ours := strings.CutPrefix(role, "webpubsub."+string(permission)); {
			case !ours:
			case scope == "":
				r.all = true
			case strings.HasPrefix(scope, "."):
				r.set(scope[1:], true)
			case strings.HasPrefix(scope, "s."):
				if pattern := compilePattern(scope[2:]); pattern != nil {
					r.patterns = append(r.patterns, pattern)
				}
			}
		}
	}
	return rights
}

var patternPart = regexp.MustCompile(`(?s)\\.|\*\*|.`)

// compilePattern returns nil for a pattern with too many wildcards.
func compilePattern(pattern string) *regexp.Regexp {
	stars := 0
	expression := patternPart.ReplaceAllStringFunc(pattern, func(part string) string {
		switch part {
		case "**":
			stars += 2
			return `.*`
		case "*":
			stars++
			return `[^.]*`
		case "?":
			return `[^.]`
		case `\`:
			return `\\`
		}
		return regexp.QuoteMeta(strings.TrimPrefix(part, `\`))
	})
	compiled, err := regexp.Compile(`(?s)^` + expression + `$`)
	if err != nil || stars > maxWildcards {
		return nil
	}
	return compiled
}

func (rights *Rights) rules(p Permission) *rules {
	if p == SendToGroup {
		return &rights.send
	}
	return &rights.join
}

func (r *rules) set(group string, allowed bool) {
	if r.literal == nil {
		r.literal = map[string]bool{}
	}
	r.literal[group] = allowed
}

// Allow reports whether a permission covers a group or, given none, groups in general.
func (rights *Rights) Allow(p Permission, group string) bool {
	rights.mu.Lock()
	defer rights.mu.Unlock()
	r := rights.rules(p)
	if group == "" {
		return r.all
	}
	if allowed, ruled := r.literal[group]; ruled {
		return allowed
	}
	return r.all || slices.ContainsFunc(r.patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(group) })
}

// Set grants or revokes a permission for a group or, given none, for all.
func (rights *Rights) Set(p Permission, group string, allowed bool) error {
	rights.mu.Lock()
	defer rights.mu.Unlock()
	r := rights.rules(p)
	_, ruled := r.literal[group]
	switch {
	case group == "":
		*r = rules{all: allowed}
	case !allowed && !r.all && r.patterns == nil:
		delete(r.literal, group)
	case !ruled && len(r.literal) >= maxLiteralRules:
		return fault.WrongState.Errorf("a connection can have at most %d rules for %s; give it a role with a pattern instead", maxLiteralRules, p)
	default:
		r.set(group, allowed)
	}
	return nil
}

// Export returns the rules for joining and for sending, for ImportRights on another node.
func (rights *Rights) Export() (join, send *peerv1.GroupRules) {
	rights.mu.Lock()
	defer rights.mu.Unlock()
	return rights.join.export(), rights.send.export()
}

func (r *rules) export() *peerv1.GroupRules {
	exported := &peerv1.GroupRules{All: r.all, Literal: maps.Clone(r.literal)}
	for _, pattern := range r.patterns {
		exported.Patterns = append(exported.Patterns, pattern.String())
	}
	return exported
}

// ImportRights undoes Export.
func ImportRights(join, send *peerv1.GroupRules) *Rights {
	return &Rights{join: importRules(join), send: importRules(send)}
}

func importRules(exported *peerv1.GroupRules) rules {
	r := rules{all: exported.GetAll(), literal: exported.GetLiteral()}
	for _, expression := range exported.GetPatterns() {
		if pattern, err := regexp.Compile(expression); err == nil {
			r.patterns = append(r.patterns, pattern)
		}
	}
	return r
}
