package main

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// An administrator has the right to create the tables, and no checkout.
func TestChangeListCreatesAStoresTablesFromAnyDirectory(t *testing.T) {
	testlab.Once(t, "it runs no Terraform")
	t.Parallel()
	url := testlab.Postgres(t)
	var output strings.Builder
	if code := execute(t.Context(), []string{"change", "list", "--store", url, "--dir", t.TempDir()}, strings.NewReader(""), &output, &output); code != 0 {
		t.Fatalf("exit code %d:\n%s", code, &output)
	}
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), "SELECT FROM tfsafe.records, tfsafe.secrets"); err != nil {
		t.Error(err)
	}
}
