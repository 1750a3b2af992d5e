package spool

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

const (
	ownerFormat   = "mqgateway spool\nbroker %q\nnamespace %q\n"
	maxOwnerBytes = 4 << 10
)

// An Owner says where a spool's messages are meant to go.
type Owner struct {
	// Broker is the kind of broker, such as "RocketMQ".
	Broker    string
	Namespace string
}

func (o Owner) String() string {
	if o.Namespace == "" {
		return o.Broker + " without a namespace"
	}
	return fmt.Sprintf("%s with the namespace %q", o.Broker, o.Namespace)
}

func (o Owner) encode() []byte {
	text := fmt.Appendf(nil, ownerFormat, o.Broker, o.Namespace)
	return fmt.Appendf(text, "crc32c %08x\n", checksum(0, text))
}

// checkOwner fails if the directory is another owner's. It reports whether the directory names one:
// a file that is missing or damaged does not.
func checkOwner(dir Dir, wanted Owner) (named bool, err error) {
	text, err := readStart(dir, ownerName, maxOwnerBytes)
	if err != nil && !isLost(err) {
		return false, unusable(dir, err)
	}
	var found Owner
	_, _ = fmt.Sscanf(string(text), ownerFormat, &found.Broker, &found.Namespace) // The comparison finds any fault.
	named = string(found.encode()) == string(text)
	if named && found != wanted {
		return true, fmt.Errorf("the spool %s was written for %v, and this gateway sends to %v; give it another --spool-dir, "+
			"or deliver what is there with `gateway spool drain` and the old settings, and then delete the directory", dir, found, wanted)
	}
	return named, nil
}

// claim checks that the directory takes new files, and that it is this owner's or nobody's. A full disk is no error,
// because the spool must start in order to drain. It reports whether the directory named an owner.
func claim(dir Dir, owner Owner) (named bool, err error) {
	named, err = checkOwner(dir, owner)
	switch {
	case err != nil:
		return named, err
	case named:
		const probe = "probe"
		if err = overwrite(dir, probe, os.O_CREATE, nil, 0); err == nil {
			err = dir.Remove(probe)
		}
	default:
		err = overwrite(dir, ownerName, os.O_CREATE|os.O_TRUNC, owner.encode(), 0)
	}
	if err == nil {
		err = dir.Sync()
	}
	if err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return named, unusable(dir, err)
	}
	return named, nil
}

// Diagnose returns what would stop the owner's gateway from starting here, apart from the lock. It leaves nothing behind.
func (p Path) Diagnose(owner Owner) error {
	existing := p
	for _, err := os.Stat(string(existing)); os.IsNotExist(err) && existing != existing.parent(); _, err = os.Stat(string(existing)) {
		existing = existing.parent()
	}
	probe, err := os.CreateTemp(string(existing), "doctor")
	if err != nil {
		return unusable(p, err)
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil || existing != p {
		return err
	}
	if _, err := (&store{dir: p}).list(); err != nil {
		return err
	}
	_, err = checkOwner(p, owner)
	return err
}
