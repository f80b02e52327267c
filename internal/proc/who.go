package proc

import (
	"os"
	"os/user"
)

// Who returns user@host as Terraform writes it into the locks that it takes here.
func Who() string {
	var name string
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}
