package chat

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/holdfast-im/holdfast/api/protocol"
	"github.com/holdfast-im/holdfast/internal/plaintext"
)

const (
	// maxLine leaves room for a command and an address before the largest message.
	maxLine = protocol.MaxMessageBytes + 1024
	// typeAhead is how many lines may wait while one is being sent.
	typeAhead = 256
	// interruptWait is how long lines already typed may take after Ctrl-C or Ctrl-D.
	interruptWait = 2 * time.Second
)

var errLongLine = fmt.Errorf("the line is too long; a message has at most %d bytes", protocol.MaxMessageBytes)

// inputLine is a line of input, or the error of reading one. Any error but errLongLine ends the input.
type inputLine struct {
	text string
	err  error
}

// console is the command's input and output: a terminal with a line editor, or plain streams.
type console struct {
	printer     *printer
	lines       chan inputLine
	interactive bool
	close       func()
}

// openConsole starts reading stdin. The read cannot be cancelled, so its goroutine may outlast ctx. A terminal in raw
// mode sends no SIGINT, so interrupt is called after Ctrl-C or Ctrl-D.
func openConsole(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, interrupt func()) (*console, error) {
	con := &console{
		printer: &printer{stdout: stdout, stderr: stderr},
		lines:   make(chan inputLine, typeAhead),
		close:   func() {},
	}
	fd, typed := terminal(stdin)
	con.interactive = typed
	if _, shown := terminal(stdout); !typed || !shown {
		r := bufio.NewReaderSize(stdin, maxLine)
		go con.feed(ctx, func() (string, error) { return readLine(r) })
		return con, nil
	}

	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("set up the terminal: %w", err)
	}
	// The editor redraws the half-typed line under whatever arrives.
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{stdin, stdout}, "> ")
	resize := func() {
		if width, height, err := term.GetSize(fd); err == nil && width > 0 {
			_ = editor.SetSize(width, height) // It fails only if the terminal is gone.
		}
	}
	con.printer = &printer{stdout: editor, stderr: editor}
	con.close = func() {
		fmt.Fprint(stdout, "\r\x1b[K") // Erase the prompt.
		_ = term.Restore(fd, state)    // It fails only if the terminal is gone.
	}
	go con.feed(ctx, func() (string, error) {
		resize()
		line, err := editor.ReadLine()
		if err != nil {
			time.AfterFunc(interruptWait, interrupt)
			return "", io.EOF
		}
		return line, nil
	})
	return con, nil
}

func terminal(stream any) (fd int, ok bool) {
	if file, isFile := stream.(*os.File); isFile {
		fd = int(file.Fd())
		return fd, term.IsTerminal(fd)
	}
	return 0, false
}

func (con *console) feed(ctx context.Context, next func() (string, error)) {
	for {
		text, err := next()
		select {
		case con.lines <- inputLine{text, err}:
		case <-ctx.Done():
			return
		}
		if err != nil && !errors.Is(err, errLongLine) {
			return
		}
	}
}

// readLine returns the next line without its ending. It skips one that does not fit r's buffer.
func readLine(r *bufio.Reader) (string, error) {
	line, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = r.ReadSlice('\n')
		}
		return "", errLongLine
	}
	if err != nil && (len(line) == 0 || !errors.Is(err, io.EOF)) {
		return "", err
	}
	_, line, err = bufio.ScanLines(line, true)
	if utf8.Valid(line) { // Strip a byte order mark. A line that is not UTF-8 is refused when it is sent.
		line = plaintext.Decode(line)
	}
	return string(line), err
}
