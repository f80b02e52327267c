package access

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const connectTimeout = 10 * time.Second

// libpqVariables are those that say where to connect, and as whom.
var libpqVariables = map[string]string{
	"host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE", "user": "PGUSER", "password": "PGPASSWORD", "passfile": "PGPASSFILE",
	"service": "PGSERVICE", "servicefile": "PGSERVICEFILE", "options": "PGOPTIONS",
	"sslmode": "PGSSLMODE", "sslkey": "PGSSLKEY", "sslcert": "PGSSLCERT", "sslrootcert": "PGSSLROOTCERT", "sslpassword": "PGSSLPASSWORD",
}

var (
	// Not url.Parse, which knows nothing of a list of hosts.
	connURL = regexp.MustCompile(`(?s)^postgres(?:ql)?://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?` +
		`(?P<host>\[[^\]]*\]|[^:/?]*)(?:[^:/?]*:(?P<port>[^/?]*))?[^/?]*` +
		`(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?$`)
	keywordEscape = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

// Postgres parses a connection string of either syntax, and fills its gaps from
// libpq's variables in s.
func Postgres(s Settings, conn string) (*pgxpool.Config, error) {
	// pgx fills gaps from this process's variables, so those that differ go into the string.
	for keyword, name := range libpqVariables {
		if value := s.Getenv(name); value != os.Getenv(name) {
			conn = withDefault(conn, keyword, value)
		}
	}
	cfg, err := pgxpool.ParseConfig(conn)
	if err != nil {
		return nil, errors.New("check its parameters and the files that they name")
	}
	cfg.ConnConfig.ConnectTimeout = cmp.Or(cfg.ConnConfig.ConnectTimeout, connectTimeout)
	// Named prepared statements fail behind PgBouncer in transaction mode, before its 1.21.
	if cfg.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return cfg, nil
}

// withDefault sets a keyword that conn does not.
func withDefault(conn, keyword, value string) string {
	parts := connURL.FindStringSubmatch(conn)
	if parts == nil {
		return keyword + "='" + keywordEscape.Replace(value) + "' " + conn // the last mention wins
	}
	if i := connURL.SubexpIndex(keyword); i >= 0 && parts[i] != "" {
		return conn
	}
	// To libpq, a plus sign is itself.
	parameter := keyword + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	query := parts[connURL.SubexpIndex("query")]
	if query == "" {
		return strings.TrimSuffix(conn, "?") + "?" + parameter
	}
	return strings.TrimSuffix(conn, query) + parameter + "&" + query // the last mention wins
}
