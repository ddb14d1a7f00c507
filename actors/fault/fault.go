// Package fault holds the one error type that may cross a node or reach a user.
// Its kind says what the caller may do next; its message names the cause and the fix.
package fault

import (
	"errors"
	"fmt"
	"time"
)

// Kind classifies an error. The numbers travel between nodes, so new kinds go at the end.
type Kind int32

const (
	// Internal is the kind of every error that has no other.
	Internal Kind = iota
	// Invalid means that the request can never succeed.
	Invalid
	// NotFound means that something the request names does not exist.
	NotFound
	// Exists means that a name is taken.
	Exists
	// WrongState means that the request may succeed once its target has changed.
	WrongState
	// Exhausted means that a limit was reached.
	Exhausted
	// Unavailable means that nothing was committed, so the request may be sent again.
	Unavailable
	// Uncertain means that the request may or may not have been committed.
	Uncertain
	// Unauthenticated means that the caller is unknown.
	Unauthenticated
	// Denied means that the caller is known and not allowed.
	Denied
)

// Error is a failure with a kind.
type Error struct {
	Kind    Kind
	Message string
	// RetryAfter says when an Exhausted request is worth repeating.
	RetryAfter time.Duration
	// Leader names the node that an Unavailable request should try next, if one is known.
	Leader string
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{Kind: k, Message: fmt.Sprintf(format, args...)}
}

// Is reports whether err is an error of this kind.
func (k Kind) Is(err error) bool { return err != nil && From(err).Kind == k }

// From classifies a non-nil error, keeping the words that were wrapped around it.
func From(err error) Error {
	var classified Error
	if e, ok := errors.AsType[*Error](err); ok {
		classified = *e
	}
	classified.Message = err.Error()
	return classified
}

// Harmless is for the error of a request that changes nothing, whose outcome therefore cannot be in doubt.
func Harmless(err error) error {
	if Uncertain.Is(err) {
		return Unavailable.Errorf("%v", err)
	}
	return err
}
