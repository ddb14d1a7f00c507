package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// printer writes a command's result, for people or as JSON.
type printer struct {
	out, log io.Writer
	json     bool
}

// local sets up a command that needs no cluster: it gets --json, and its arguments are checked against its Use.
func local(cmd *cobra.Command, run func(p *printer, args []string) error) *cobra.Command {
	p := new(printer)
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON")
	if cmd.Args == nil {
		cmd.Args = argsOfUse
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p.out = cmd.OutOrStdout()
		p.log = cmd.ErrOrStderr()
		return run(p, args)
	}
	return cmd
}

// print writes value, a protobuf message or any other, if JSON was asked for. Otherwise it calls forPeople.
func (p *printer) print(value any, forPeople func()) error {
	if !p.json {
		forPeople()
		return nil
	}
	return p.writeJSON(value, "  ")
}

// jsonLine writes value as one line of JSON.
func (p *printer) jsonLine(value any) error { return p.writeJSON(value, "") }

func encodeJSON(message proto.Message) (json.RawMessage, error) {
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
}

func (p *printer) writeJSON(value any, indent string) (err error) {
	if message, ok := value.(proto.Message); ok {
		value, err = encodeJSON(message)
		if err != nil {
			return err
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// JSON escapes only the first 32 control characters.
	_, err = io.WriteString(p.out, escape(text.String(), "\n", func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
	return err
}

// done prints value as JSON, or else one sentence.
func (p *printer) done(value any, format string, args ...any) error {
	return p.print(value, func() { p.line(format, args...) })
}

func (p *printer) line(format string, args ...any) {
	fmt.Fprintln(p.out, escapeControls(fmt.Sprintf(format, args...)))
}

// note reports progress or gives a hint, apart from the result.
func (p *printer) note(format string, args ...any) {
	fmt.Fprintln(p.log, escapeControls(fmt.Sprintf(format, args...)))
}

// table prints rows under a header of column names that are separated by commas. An empty header prints none.
func (p *printer) table(header string, rows [][]any) {
	w := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	if header != "" {
		fmt.Fprintln(w, strings.ReplaceAll(header, ",", "\t"))
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = escapeControls(cell(value))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // Nothing can be done about a failed write to a terminal.
}

// fields prints labels and values, which alternate, one pair a line. It leaves out the empty ones.
func (p *printer) fields(pairs ...any) {
	var rows [][]any
	for i := 0; i+1 < len(pairs); i += 2 {
		if cell(pairs[i+1]) != blank {
			rows = append(rows, pairs[i:i+2])
		}
	}
	p.table("", rows)
}

// rowsOf makes a table's row from each item.
func rowsOf[T any](items []T, row func(T) []any) [][]any {
	rows := make([][]any, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	return rows
}

const blank = "-"

func cell(value any) (text string) {
	switch v := value.(type) {
	case *timestamppb.Timestamp:
		if v != nil {
			text = v.AsTime().Format(time.RFC3339)
		}
	case []string:
		text = strings.Join(v, ", ")
	case float64:
		text = strconv.FormatFloat(v, 'f', -1, 64)
	default:
		text = fmt.Sprint(v)
	}
	if text == "" {
		return blank
	}
	return text
}

// escapeControls escapes every character that could control a terminal, break a line or reorder what is shown.
func escapeControls(text string) string { return escape(text, "", spell) }

// escapeControlsInLines is escapeControls, but keeps line breaks and tabs.
func escapeControlsInLines(text string) string { return escape(text, "\n\t", spell) }

func spell(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

func escape(text, kept string, replacement func(rune) string) string {
	var safe strings.Builder
	for _, r := range strings.ToValidUTF8(text, string(utf8.RuneError)) {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) && !strings.ContainsRune(kept, r) {
			safe.WriteString(replacement(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
