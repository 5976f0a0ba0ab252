package docs

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast-im/holdfast/test/testenv"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/flags.md")

const (
	flagsPage     = "../../docs/flags.md"
	updateCommand = "go test ./test/docs -count=1 -run TestFlagsPageIsCurrent -update"
	// generatedMark separates the page's introduction, which is written by hand, from its tables.
	generatedMark = "<!-- The rest is generated from the commands' help by: " + updateCommand + " -->\n"
)

// The parts of Cobra's help. A flag's line has its names, the name of its value, its meaning and any default.
var (
	commandList = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	flagList    = regexp.MustCompile(`(?m)^(?:Global )?Flags:\n((?:.+\n)+)`)
	flagLine    = regexp.MustCompile(`^ +((?:-\w, )?--[\w-]+(?: \S+)?)  +(.*?)(?: \(default(:)? ([^)]*)\))?\n$`)

	// codeInHelp matches what Markdown should show as code: flags, URLs, paths and wildcards.
	codeInHelp = regexp.MustCompile(`--[a-z-]+|\w+://(?:\S*[^\s,;])?|\B/[\w/]+|\*`)

	// cobraCommands are those that Cobra adds. The page's introduction mentions them.
	cobraCommands = []string{"completion", "help"}
)

func TestFlagsPageIsCurrent(t *testing.T) {
	page, err := os.ReadFile(flagsPage)
	testenv.Check(t, err)
	introduction, got, found := strings.Cut(string(page), generatedMark)
	if !found {
		t.Fatalf("docs/flags.md lacks the line %s", generatedMark)
	}
	want := readHelp(t, testenv.Build(t, "./cmd/holdfast")).markdown() +
		readHelp(t, testenv.Build(t, "./cmd/holdfast-operator")).markdown()
	if *update {
		testenv.Check(t, os.WriteFile(flagsPage, []byte(introduction+generatedMark+want), 0o600))
	} else if diff := cmp.Diff(got, want); diff != "" {
		t.Errorf("docs/flags.md is stale. To rewrite it, run\n\t%s\n(-page +help):\n%s", updateCommand, diff)
	}
}

func TestFlagsBecomeRows(t *testing.T) {
	for line, want := range map[string]string{
		`  --listen address   for /healthz (default ":8002")`:      "| `--listen address` | `:8002` | For `/healthz` |\n",
		`  --ca-file file   for wss://, with --url (default: all)`: "| `--ca-file file` | All | For `wss://`, with `--url` |\n",
		`  -v, --verbose   a final * in 10.0.0.0/8 (repeatable)`:   "| `-v, --verbose` |  | A final `*` in 10.0.0.0/8 (repeatable) |\n",
	} {
		if got := flagRow(t, line+"\n"); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

// command is what the help of one command says.
type command struct {
	words       []string // such as holdfast, bench, direct
	summary     string
	rows        []string // of a Markdown table, one for each flag
	subcommands []command
}

// readHelp reads the help of a command and of all below it.
func readHelp(t *testing.T, binary string, args ...string) command {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), binary, append(slices.Clip(args), "--help")...).Output()
	testenv.Check(t, err)
	help := string(output)
	summary, _, _ := strings.Cut(help, "\n\n")
	c := command{words: append([]string{path.Base(binary)}, args...), summary: strings.TrimSuffix(summary, ".") + "."}

	lists := flagList.FindAllStringSubmatch(help, -1)
	if lists == nil {
		t.Fatalf("found no flags in:\n%s", help)
	}
	for _, list := range lists {
		for line := range strings.Lines(list[1]) {
			if !strings.Contains(line, "-h, --help ") {
				c.rows = append(c.rows, flagRow(t, line))
			}
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			if name := strings.Fields(line)[0]; !slices.Contains(cobraCommands, name) {
				c.subcommands = append(c.subcommands, readHelp(t, binary, append(slices.Clip(args), name)...))
			}
		}
	}
	return c
}

// flagRow turns a flag's line into a row of a table. Help writes "(default 5)" for a value and "(default: all)" for words.
func flagRow(t *testing.T, line string) string {
	t.Helper()
	match := flagLine.FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("cannot read this line of help: %q", line)
	}
	name, meaning, inWords, fallback := match[1], match[2], match[3] != "", match[4]
	switch {
	case inWords:
		fallback = capitalize(fallback)
	case fallback != "":
		fallback = "`" + strings.Trim(fallback, `"[]`) + "`"
	}
	meaning = strings.ReplaceAll(codeInHelp.ReplaceAllString(meaning, "`$0`"), "|", `\|`)
	return fmt.Sprintf("| `%s` | %s | %s |\n", name, fallback, capitalize(meaning))
}

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// markdown returns a section for the command and one for each below it, without the rows in listedAbove.
func (c command) markdown(listedAbove ...string) string {
	level := strings.Repeat("#", max(2, len(c.words)))
	own := slices.DeleteFunc(slices.Clone(c.rows), func(row string) bool { return slices.Contains(listedAbove, row) })
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s %s\n\n%s\n%s", level, strings.Join(c.words, " "), c.summary, table(own))
	shared := c.sharedRows()
	if len(shared) > 0 {
		text.WriteString("\nEach of its subcommands takes these flags:\n" + table(shared))
	}
	for _, sub := range c.subcommands {
		text.WriteString(sub.markdown(shared...))
	}
	return text.String()
}

// sharedRows returns the rows that all of the subcommands have.
func (c command) sharedRows() []string {
	if len(c.subcommands) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.subcommands[0].rows), func(row string) bool {
		return slices.ContainsFunc(c.subcommands, func(sub command) bool { return !slices.Contains(sub.rows, row) })
	})
}

func table(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n| Flag | Default | Meaning |\n| --- | --- | --- |\n" + strings.Join(rows, "")
}
