package tfstate

import (
	"testing"
)

func TestProtectedPatterns(t *testing.T) {
	for _, test := range []struct {
		pattern, address string
		want             bool
	}{
		{"aws_db_instance.main", "aws_db_instance.main", true},
		{"aws_db_instance.main", `aws_db_instance.main["eu"]`, true},
		{" aws_db_instance.main\r", "aws_db_instance.main[0]", true},
		{"aws_db_instance.main", "aws_db_instance.main_copy", false},
		{"aws_db_instance.main[1]", "aws_db_instance.main[10]", false},
		{"module.db", `module.db["a.b"].aws_db_instance.main`, true},
		{"module.db.aws_db_instance.main", `module.db["a\"]"].aws_db_instance.main`, true},
		{"module.db", "module.dbx.aws_db_instance.main", false},
		{"*aws_db_instance.*", "module.db.aws_db_instance.main", true},
		{"aws_db_instance.(", "aws_db_instance.main", false},
	} {
		if got := Covering([]string{test.pattern})(test.address); got != test.want {
			t.Errorf("%q covers %q = %v", test.pattern, test.address, got)
		}
	}
}
