package redisx

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var files embed.FS

// Script is one atomic operation on a DB.
type Script struct {
	Name, Source string

	db      *DB
	hash    string
	durable bool    // as for [Lua.Durable]
	backed  *Script // the variant for backed slots, if it has one
	wrapped bool    // it is such a variant, between lua/lib/backed_before.lua and backed_after.lua
}

// Settings are the constants of scripts, named in capitals. Their values replace their names in the source, so that no
// call has to carry them. A [time.Duration] is written in ms.
type Settings map[string]any

// Lua is the files and settings from which a package makes its scripts. Use it only while the program starts.
type Lua struct {
	db       *DB
	pkg      string // which the log gives with the name of a script
	files    []embed.FS
	settings []string // names and values in turn
	backed   bool     // as from [Lua.Backed]
	bare     bool     // as from [Lua.Bare]
}

// Lua returns the libraries and settings that every script may use.
func (db *DB) Lua() Lua {
	return Lua{db: db}.With("redisx", files, Settings{"CLOCK_SKEW": ClockSkew, "RECEIPT_TTL": 10 * time.Minute, "UNCOPIED_TTL": 30 * 24 * time.Hour})
}

// Backed gives the scripts a second variant, for the slots of the DB's [Backing]. In it the setting BACKED is true, a slot that
// Redis lacks is restored first, and the backing hears of each [Lua.Durable] call. Without it, scripts take Redis as it is.
func (l Lua) Backed(backed bool) Lua {
	l.backed = backed
	return l
}

// Bare leaves the wrapping out of the backed variant, for a script that is too hot for it. That must itself find out whether its
// slot is present, and can keep no journal.
func (l Lua) Bare() Lua {
	l.bare = true
	return l
}

// With adds a package's files, which are operations in lua/ and libraries in lua/lib/, and its settings.
func (l Lua) With(pkg string, files embed.FS, settings Settings) Lua {
	l.pkg = pkg
	l.files, l.settings = append([]embed.FS{files}, l.files...), slices.Clone(l.settings)
	for name, value := range settings {
		if d, ok := value.(time.Duration); ok {
			value = d.Milliseconds()
		}
		l.settings = append(l.settings, name, fmt.Sprint(value))
	}
	return l
}

// Script joins lib/now.lua, the libraries of lua/lib that libs lists between spaces, and the operation lua/name.lua.
// Redis creates a script's functions anew for every call, so list only those that it uses; the linter fails on others.
// The script ends with the sources in rest, which come from [Lua.Join].
func (l Lua) Script(name, libs string, rest ...string) *Script {
	return l.newScript(name, l.Join(name, libs)+strings.Join(rest, ""), false)
}

// Durable is [Lua.Script] for data that nothing rebuilds after a failover: its calls wait for the replicas.
func (l Lua) Durable(name, libs string, rest ...string) *Script {
	body := l.Join(name, libs) + strings.Join(rest, "")
	if l.db.WaitReplicas > 0 {
		body = "local function run()\n" + body + "end\n" + l.read("lib/confirm")
	}
	return l.newScript(name, body, true)
}

// Join returns the source of some libraries and an operation.
func (l Lua) Join(name, libs string) (source string) {
	for lib := range strings.FieldsSeq(libs) {
		source += l.read("lib/" + lib)
	}
	return source + l.read(name)
}

func (l Lua) newScript(name, body string, durable bool) *Script {
	variant := func(body string, settings ...string) *Script {
		source := strings.NewReplacer(settings...).Replace(strings.NewReplacer(l.settings...).Replace(l.read("lib/now") + body))
		s := &Script{Name: l.pkg + "_" + name, Source: source, db: l.db, hash: redis.NewScript(source).Hash(), durable: durable}
		l.db.scripts = append(l.db.scripts, s)
		return s
	}
	s := variant(body, "BACKED", "false", "JOURNAL_KEY", "''")
	if l.backed {
		if !l.bare {
			body = l.read("lib/backed_before") + "local function run_backed()\n" + body + "end\n" + l.read("lib/backed_after")
		}
		s.backed = variant(body, "BACKED", "true", "JOURNAL_KEY", "journal_key")
		s.backed.wrapped = !l.bare
	}
	return s
}

func (l Lua) read(name string) string {
	for _, files := range l.files {
		if text, err := files.ReadFile("lua/" + name + ".lua"); err == nil {
			return string(text)
		}
	}
	panic("no Lua file is named " + name) // The names are constants.
}

// Scripts returns every script that has been made for the DB, for tests and the linter.
func (db *DB) Scripts() []*Script { return db.scripts }
