package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// dataDir is the name of a server's data directory, inside the directory of its user.
const dataDir = "data"

// dataTemplate is a new data directory. Writing it out takes a tenth of the time that initdb does. It is kept in
// memory, about 25 MB, because nothing would remove it from the disk when the test process ends.
var dataTemplate struct {
	once  sync.Once
	files []templateFile // each directory before its content
	err   error
}

type templateFile struct {
	name    string
	isDir   bool
	content []byte
}

// copyDataTemplate gives user a new data directory.
func copyDataTemplate(t testing.TB, user unprivileged) {
	t.Helper()
	dataTemplate.once.Do(func() { dataTemplate.files, dataTemplate.err = makeDataTemplate(user) })
	Check(t, dataTemplate.err)
	for _, file := range dataTemplate.files {
		name := filepath.Join(dataDir, file.name)
		if file.isDir {
			Check(t, os.Mkdir(filepath.Join(user.dir, name), 0o700))
			user.own(filepath.Join(user.dir, name))
		} else {
			user.writeFile(name, file.content)
		}
	}
}

func makeDataTemplate(user unprivileged) (files []templateFile, err error) {
	dir := filepath.Join(user.dir, "template")
	if err := initdb(user, dir, "--wal-segsize", "1"); err != nil {
		return nil, err
	}
	template := os.DirFS(dir)
	err = fs.WalkDir(template, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file := templateFile{name: name, isDir: entry.IsDir()}
		if !file.isDir {
			file.content, err = fs.ReadFile(template, name)
		}
		files = append(files, file)
		return err
	})
	return files, err
}

func initdb(user unprivileged, dir string, args ...string) error {
	common := []string{"--pgdata", dir, "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--no-sync"}
	if out, err := user.command("initdb", append(common, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}
