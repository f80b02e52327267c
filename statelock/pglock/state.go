package pglock

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func (i *inspector) ReadState(ctx context.Context) ([]byte, error) {
	var data []byte
	err := i.pool.QueryRow(ctx, "SELECT nullif(data, '') FROM "+i.table+" WHERE name = $1", i.workspace).Scan(&data)
	switch {
	case errors.Is(err, pgx.ErrNoRows), isMissingTable(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the state: %w", err)
	}
	return data, nil
}

// Terraform creates its table before it locks or writes, so without one there is neither lock nor state.
func isMissingTable(err error) bool {
	const undefinedTable = "42P01"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == undefinedTable
}
