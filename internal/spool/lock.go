package spool

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

var errLocked = errors.New("locked")

// Lock keeps other processes from changing the directory, until the result is closed or this process ends.
func (p Path) Lock() (io.Closer, error) {
	file, err := os.OpenFile(filepath.Join(string(p), lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(p, err)
	}
	if err = lockFile(file); err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, errLocked) {
		return nil, fmt.Errorf("the spool %s is locked by another process; stop that gateway first. Two gateways cannot share one --spool-dir", p)
	}
	return nil, fmt.Errorf("the spool %s cannot be locked: %w; put --spool-dir on a file system that has file locks", p, err)
}

func unusable(dir Dir, cause error) error {
	return fmt.Errorf("the spool %s cannot be used: %w; give --spool-dir a directory whose files this user may read and write", dir, cause)
}
