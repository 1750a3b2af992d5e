package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A Dir is the spool's directory. A crash may undo any change that has not been synced: File.Sync
// keeps a file's content, and Dir.Sync keeps which files exist.
type Dir interface {
	// List returns the sizes of the files by name.
	List() (map[string]int64, error)
	// Open takes the flags of os.OpenFile.
	Open(name string, flag int) (File, error)
	Remove(name string) error
	Sync() error
	// String names the directory in errors.
	String() string
}

// A File is the part of *os.File that the spool uses.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// A Path is a Dir on disk. Its files are private to the user.
type Path string

// List leaves out a file that a running gateway removes meanwhile.
func (p Path) List() (map[string]int64, error) {
	entries, err := os.ReadDir(string(p))
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			sizes[entry.Name()] = info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return sizes, nil
}

// Open opens or creates a file.
func (p Path) Open(name string, flag int) (File, error) {
	return os.OpenFile(filepath.Join(string(p), name), flag, 0o600)
}

// Remove deletes a file.
func (p Path) Remove(name string) error { return os.Remove(filepath.Join(string(p), name)) }

// Sync makes the list of files last.
func (p Path) Sync() error {
	dir, err := os.Open(string(p))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (p Path) String() string { return string(p) }

// Check is for a command that must not create a spool, and so hide a mistyped name. An empty volume passes.
func (p Path) Check() error {
	files, err := p.List()
	if err != nil {
		return fmt.Errorf("there is no spool: %w; give the gateway's --spool-dir", err)
	}
	delete(files, "lost+found")
	for name := range files {
		if name == lockName || versionOf(name) > 0 {
			return nil
		}
	}
	if len(files) > 0 {
		return fmt.Errorf("there is no spool in %s, which holds other files; give the gateway's --spool-dir", p)
	}
	return nil
}

func (p Path) parent() Path { return Path(filepath.Dir(filepath.Clean(string(p)))) }

// Create makes the directory and its parents, unless it exists.
func (p Path) Create() error {
	if _, err := os.Stat(string(p)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := p.parent()
	if err := parent.Create(); err != nil {
		return err
	}
	if err := os.MkdirAll(string(p), 0o700); err != nil {
		return err
	}
	return parent.Sync()
}

// overwrite writes and syncs. Within a file's size, most file systems need no free space for that.
func overwrite(dir Dir, name string, flag int, data []byte, offset int64) error {
	file, err := dir.Open(name, os.O_WRONLY|flag)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return file.Sync()
}

// readStart returns at most the first n bytes of a file.
func readStart(dir Dir, name string, n int64) ([]byte, error) {
	file, err := dir.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, n))
}

// isLost reports whether a read failed because of damage, and not because of a fault such as a wrong owner.
func isLost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EIO) }

// removeFile succeeds if the file is gone already.
func removeFile(dir Dir, name string) error {
	if err := dir.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
