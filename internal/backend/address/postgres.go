package address

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	errConnStr = errors.New("conn_str or PG_CONN_STR is not a PostgreSQL connection string; percent-encode any @, /, ?, # or % in a URL's password")

	keywordPair = lazy.MustCompile(`(?s)^\s*(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))\s*`)
	escapedChar = lazy.MustCompile(`(?s)\\(.)`)
	// An unescaped password spills into the host and the database.
	spilledPassword = lazy.MustCompile(`://[^@]*[/?#][^=]*@`)
)

// PostgresDatabase returns host:port/database, from either syntax of connection
// string and from libpq's environment variables.
func PostgresDatabase(b Backend) (string, error) {
	conn, err := parseConnStr(b.Setting("conn_str", "PG_CONN_STR"))
	if err != nil {
		return "", err
	}
	get := func(name, envVar string) string { return cmp.Or(conn[name], b.Getenv(envVar)) }
	if len(conn) == 0 && get("host", "PGHOST")+get("dbname", "PGDATABASE")+get("service", "PGSERVICE") == "" {
		// Far likelier a shell that lacks the variable than a database on libpq's defaults.
		return "", errors.New("no database is named; set conn_str, PG_CONN_STR, or PGHOST and PGDATABASE")
	}
	host := cmp.Or(get("host", "PGHOST"), get("hostaddr", "PGHOSTADDR"), get("service", "PGSERVICE"), "localhost")
	if !strings.HasPrefix(host, "/") { // a socket's directory
		host = strings.ToLower(host)
	}
	database := cmp.Or(get("dbname", "PGDATABASE"), get("user", "PGUSER"), b.Getenv("USER"))
	return net.JoinHostPort(host, cmp.Or(get("port", "PGPORT"), "5432")) + "/" + url.PathEscape(database), nil
}

func parseConnStr(text string) (map[string]string, error) {
	if strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://") {
		return parseConnURL(text)
	}
	conn := map[string]string{}
	for text = strings.TrimSpace(text); text != ""; {
		pair := keywordPair().FindStringSubmatch(text)
		if pair == nil {
			return nil, errConnStr
		}
		conn[pair[1]] = escapedChar().ReplaceAllString(pair[2]+pair[3], "$1")
		text = text[len(pair[0]):]
	}
	return conn, nil
}

func parseConnURL(text string) (map[string]string, error) {
	u, err := url.Parse(text)
	if err != nil || spilledPassword().MatchString(text) {
		return nil, errConnStr
	}
	conn := map[string]string{"host": u.Hostname(), "port": u.Port(), "user": u.User.Username(), "dbname": strings.TrimPrefix(u.Path, "/")}
	for name, values := range u.Query() {
		conn[name] = values[0]
	}
	return conn, nil
}
