package main

import (
	"fmt"
	"io"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// print writes a command's answer: document with --json, and otherwise what text writes.
func (a *app) print(document any, text func(w io.Writer)) error {
	a.printed = true
	if !a.json {
		text(a.stdout)
		return nil
	}
	encoder := plain.JSON(a.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

// line prints one line, which the text in args can neither break nor colour.
func line(w io.Writer, format string, args ...any) {
	for i, arg := range args {
		switch arg.(type) {
		case int, int64, bool:
		default:
			args[i] = plain.Line(fmt.Sprint(arg))
		}
	}
	fmt.Fprintf(w, format+"\n", args...)
}

// field prints a labelled line, unless its value is blank. A lock record can be
// a megabyte long, and must not push the verdict off the screen.
func field(w io.Writer, label, value string) {
	value = plain.Line(value)
	if value != "" {
		fmt.Fprintf(w, "%-8s %s\n", label, clip(value))
	}
}

func clip(text string) string {
	if start := fmt.Sprintf("%.500s", text); start != text {
		return start + "... (see --json)"
	}
	return text
}

// writeNext keeps the spaces in a suggested command, which line would fold.
func writeNext(w io.Writer, step string) { fmt.Fprintln(w, "\nNext: "+plain.Text(step)) }
