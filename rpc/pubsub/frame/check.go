package frame

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	peerv1 "github.com/perdure-dev/perdure/proto/perdure/peer/v1"
)

const (
	// MaxTTLSeconds is the longest time to live that a message may ask for.
	MaxTTLSeconds    = 300
	maxGroupRunes    = 1024
	maxStreamIDBytes = 1024
)

var eventName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,127}$`)

// checked applies the rules that all formats share.
func checked(r *Request) (*Request, error) {
	var err error
	switch {
	case r.IsStream() && (r.ID == "" || len(r.ID) > maxStreamIDBytes):
		err = fmt.Errorf("streamId has 1 to %d bytes", maxStreamIDBytes)
	case r.Kind == JoinGroup || r.Kind == LeaveGroup || r.Kind == SendToGroup || r.Kind == StreamStart:
		err = CheckGroup(r.Group)
	case (r.Kind == Event || r.Kind == Invoke) && !eventName.MatchString(r.Event):
		err = errors.New("an event's name is a letter and then at most 127 letters, digits, dots, dashes or underscores")
	case (r.Kind == Invoke || r.Kind == CancelInvocation) && r.ID == "":
		err = errors.New("invocationId is missing")
	}
	if (r.Kind == SendToGroup || r.Kind == Event) && r.Type == 0 {
		err = errors.New("data is missing")
	}
	if r.TTLSeconds > MaxTTLSeconds {
		err = fmt.Errorf("ttlSeconds is at most %d", MaxTTLSeconds)
	}
	if err = errors.Join(err, CheckMetadata(r.Metadata)); err != nil {
		return nil, malformed("%v", err)
	}
	return r, nil
}

// CheckGroup checks a group's name.
func CheckGroup(name string) error {
	if strings.TrimSpace(name) == "" || utf8.RuneCountInString(name) > maxGroupRunes || !utf8.ValidString(name) {
		return fmt.Errorf("a group's name has 1 to %d characters, not all of them spaces", maxGroupRunes)
	}
	return nil
}

// CheckData refuses data that is not what its type says.
func CheckData(dataType peerv1.DataType, data []byte) error {
	switch {
	case dataType == Text && !utf8.Valid(data):
		return errors.New("the text is not UTF-8")
	case dataType == JSON && (!utf8.Valid(data) || !jsontext.Value(data).IsValid(lenient)):
		return errors.New("the data is not JSON in UTF-8")
	}
	return nil
}

var metadataKey = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}$")

// CheckMetadata refuses metadata that could not travel as HTTP headers.
func CheckMetadata(metadata map[string]string) error {
	total := 0
	for key, value := range metadata {
		total += len(key) + len(value)
		unprintable := strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) })
		if !metadataKey.MatchString(key) || unprintable || len(value) > 1024 || total > 8<<10 {
			return errors.New("metadata is printable ASCII: at most 256 bytes in a key, 1,024 in a value and 8 KiB in all")
		}
	}
	return nil
}
