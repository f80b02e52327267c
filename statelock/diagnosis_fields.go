package statelock

import (
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// A logger's field, such as stream=stderr. Terraform's own, such as ID=, start with a capital.
var loggerField = lazy.MustCompile(`^([a-z][\w.-]*)=(?:"[^"]*"|[^"]*)$`)

// trimLoggerFields takes off the fields that a logger has put after each line. A line
// may end in the like by itself, so only keys that end two lines in a row count.
func trimLoggerFields(lines []string) {
	common := map[string]bool{}
	for i := 1; i < len(lines); i++ {
		above, aboveKey := cutLastField(lines[i-1])
		line, key := cutLastField(lines[i])
		for key != "" && key == aboveKey {
			common[key] = true
			above, aboveKey = cutLastField(above)
			line, key = cutLastField(line)
		}
	}
	for i := range lines {
		for line, key := cutLastField(lines[i]); common[key]; line, key = cutLastField(line) {
			lines[i] = line
		}
	}
}

// cutLastField returns no key if the line does not end in a field.
func cutLastField(line string) (rest, key string) {
	line = strings.TrimRight(line, " \t")
	space := strings.LastIndexAny(line, " \t")
	word := line[space+1:]
	if !strings.Contains(word, "=") {
		return line, ""
	}
	field := loggerField().FindStringSubmatch(plain.Strip(word)) // some loggers colour the key
	if field == nil || field[1] == "msg" {
		return line, ""
	}
	return strings.TrimRight(line[:space+1], " \t"), field[1]
}
