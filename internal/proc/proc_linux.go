package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Self returns the calling process.
func Self() ID { return self() }

var self = sync.OnceValue(func() ID {
	id := ID{PID: os.Getpid()}
	id.Host, _ = os.Hostname()
	// A /proc mounted for another PID namespace would describe other processes.
	if link, _ := os.Readlink("/proc/self"); link != strconv.Itoa(id.PID) {
		return id
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	id.BootID = strings.TrimSpace(string(boot))
	id.PIDNamespace, _ = os.Readlink("/proc/self/ns/pid")
	if s, err := readStat(id.PID); err == nil {
		id.StartTicks = s.startTicks
	}
	return id
})

// inSight reports whether PIDs mean the same to id and to us. The host name
// counts because machines cloned from one snapshot share a boot ID.
func (id ID) inSight() bool {
	self := Self()
	return id.PID > 0 && self.BootID != "" && self.PIDNamespace != "" &&
		id.Host == self.Host && id.BootID == self.BootID && id.PIDNamespace == self.PIDNamespace
}

// Fate says what has become of the process.
func (id ID) Fate() Fate {
	if !id.inSight() {
		return OutOfSight
	}
	s, err := readStat(id.PID)
	switch {
	case err != nil && missing(id.PID):
		return Exited
	case err != nil:
		return OutOfSight // /proc may hide other users' processes
	case s.startTicks != id.StartTicks:
		return Reused
	case s.exited():
		return Exited
	case s.state == "T" || s.state == "t":
		return Stopped
	}
	return Running
}

// Group lists the live members of the process group that id leads or led.
// An empty result without an error is proof that there are none.
func (id ID) Group() ([]Member, error) {
	if !id.inSight() || id.PID == 1 { // to kill(2), group 1 means every process
		return nil, errors.New("the process group is on another machine or in another PID namespace")
	}
	// A scan is not atomic: a member can fork and exit behind it. So an empty
	// result counts only when a second scan finds the very same zombies.
	var before []int
	for range 5 {
		if missing(-id.PID) {
			return nil, nil
		}
		live, zombies := id.scanGroup()
		if len(live) > 0 || len(zombies) > 0 && slices.Equal(zombies, before) {
			return live, nil
		}
		before = zombies
	}
	return nil, errors.New("the process group has members that this user cannot see")
}

func (id ID) scanGroup() (live []Member, zombies []int) {
	for _, pid := range allPIDs() {
		s, err := readStat(pid)
		switch {
		case err != nil || s.group != id.PID:
		case s.exited():
			zombies = append(zombies, pid)
		default:
			live = append(live, id.member(pid, s))
		}
	}
	return live, zombies
}

// Find returns the live processes in our sight that match, in order of PID.
func Find(match func(Member) bool) (found []Member) {
	self := Self()
	if self.BootID == "" {
		return nil
	}
	for _, pid := range allPIDs() {
		if s, err := readStat(pid); err == nil && !s.exited() && match(self.member(pid, s)) {
			found = append(found, self.member(pid, s))
		}
	}
	return found
}

// WatchChildren returns a function that lists id's children, cheaply enough to be
// called every few milliseconds. It leaves out those that have started a session of their own.
// It reads each stranger at most once, and lists /proc again only when the kernel has given out another PID.
func (id ID) WatchChildren() func() []Member {
	session, _ := unix.Getsid(id.PID) // one that has ended has no children
	strangers := map[int]bool{}
	var pids []int
	var listedAt int
	return func() (children []Member) {
		if newest := newestPID(); newest != listedAt || newest == 0 {
			pids = allPIDs()
			listedAt = newest
		}
		for _, pid := range pids {
			if strangers[pid] {
				continue
			}
			if theirs, err := unix.Getsid(pid); err == nil && theirs != session { // far cheaper than reading a file
				strangers[pid] = true
				continue
			}
			s, err := readStat(pid)
			strangers[pid] = err == nil && s.parent != id.PID
			if err == nil && s.parent == id.PID && !s.exited() {
				children = append(children, id.member(pid, s))
			}
		}
		return children
	}
}

// Child finds our child whose environment has the entry marker (NAME=value).
func Child(marker string) (ID, bool) {
	self := Self()
	if self.BootID == "" {
		return ID{}, false
	}
	// A new process usually has one of the highest PIDs.
	for _, pid := range slices.Backward(allPIDs()) {
		s, err := readStat(pid)
		if m := self.member(pid, s); err == nil && !s.exited() && m.IsOurCommand() && m.HasEnv(marker) {
			return m.ID, true
		}
	}
	return ID{}, false
}

// Args returns the process's command line.
func (id ID) Args() []string { return readList(id.PID, "cmdline") }

// HasEnv reports whether the process was started with the entry NAME=value.
func (id ID) HasEnv(entry string) bool { return slices.Contains(readList(id.PID, "environ"), entry) }

// Executable returns a path from which the process's program can be read.
func (id ID) Executable() string { return fmt.Sprintf("/proc/%d/exe", id.PID) }

// SharesOurName reports whether the process has our user and our host name, and so the same [Who].
func (id ID) SharesOurName() bool {
	dir := fmt.Sprintf("/proc/%d", id.PID)
	ours, _ := os.Readlink("/proc/self/ns/uts")
	theirs, err := os.Readlink(dir + "/ns/uts")
	var owner syscall.Stat_t
	return err == nil && ours == theirs && syscall.Stat(dir, &owner) == nil && int(owner.Uid) == os.Geteuid()
}

// Signal signals the process itself, unless its PID may be another's by now.
func (id ID) Signal(signal syscall.Signal) error {
	if !id.Exists() {
		return os.ErrProcessDone
	}
	return syscall.Kill(id.PID, signal)
}

// WantsTerminal reports whether the process was stopped because its group used
// the terminal from the background.
func (id ID) WantsTerminal() bool {
	s, err := readStat(id.PID)
	return err == nil && s.startTicks == id.StartTicks && s.state == "T" && (s.stopSignal == syscall.SIGTTIN || s.stopSignal == syscall.SIGTTOU)
}

// Interrupt sends one SIGINT to the program that id runs. If id is a wrapper
// that passed its arguments on without exec, that is its descendant.
func (id ID) Interrupt() error {
	members, err := id.Group()
	if err != nil {
		return err
	}
	return id.program(members).Signal(syscall.SIGINT)
}

// program follows id's last argument down through the members of its group.
func (id ID) program(members []Member) ID {
	args := readList(id.PID, "cmdline")
	if len(args) < 2 {
		return id
	}
	for _, m := range members {
		if m.Parent != id.PID {
			continue
		}
		childArgs := readList(m.PID, "cmdline")
		if !slices.Contains(childArgs, args[len(args)-1]) {
			continue
		}
		// A bare copy of its parent is a subshell, or a child yet to exec.
		if program := m.program(members); program != m.ID || !slices.Equal(childArgs, args) {
			return program
		}
	}
	return id
}

// KillGroup sends SIGKILL to the process group that id leads or led.
func (id ID) KillGroup() error {
	if fate := id.Fate(); fate == OutOfSight || fate == Reused || id.PID == 1 {
		return os.ErrProcessDone
	}
	return syscall.Kill(-id.PID, syscall.SIGKILL)
}

// member describes another process on id's machine.
func (id ID) member(pid int, s stat) Member {
	id.PID = pid
	id.StartTicks = s.startTicks
	return Member{ID: id, Name: s.name, Parent: s.parent, Group: s.group, Session: s.session}
}

// missing asks the kernel, which unlike /proc hides nothing.
func missing(pid int) bool {
	return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

func allPIDs() []int {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// newestPID returns the ID that was last given to a process or a thread. Some sandboxes say 0.
func newestPID() int {
	data, _ := os.ReadFile("/proc/loadavg")
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data[bytes.LastIndexByte(data, ' ')+1:])))
	return pid
}

func readList(pid int, file string) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}

type stat struct {
	name, state                     string
	parent, group, session, threads int
	startTicks                      uint64
	stopSignal                      syscall.Signal
}

// exited is false for a zombie main thread whose other threads still run.
func (s stat) exited() bool { return (s.state == "Z" || s.state == "X") && s.threads <= 1 }

// readStat parses /proc/PID/stat, laid out in proc_pid_stat(5).
func readStat(pid int) (stat, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return stat{}, err
	}
	// The name is in parentheses and may itself hold spaces and parentheses.
	open := bytes.IndexByte(data, '(')
	closed := bytes.LastIndexByte(data, ')')
	fields := strings.Fields(string(data[closed+1:]))
	if open < 0 || closed < open || len(fields) < 20 {
		return stat{}, fmt.Errorf("unexpected /proc/%d/stat", pid)
	}
	s := stat{name: string(data[open+1 : closed]), state: fields[0]}
	var errs [5]error
	s.parent, errs[0] = strconv.Atoi(fields[1])
	s.group, errs[1] = strconv.Atoi(fields[2])
	s.session, errs[4] = strconv.Atoi(fields[3])
	s.threads, errs[2] = strconv.Atoi(fields[17])
	s.startTicks, errs[3] = strconv.ParseUint(fields[19], 10, 64)
	if len(fields) >= 50 {
		number, _ := strconv.Atoi(fields[49]) // the exit code, which for a stopped process is the signal
		s.stopSignal = syscall.Signal(number)
	}
	return s, errors.Join(errs[:]...)
}
