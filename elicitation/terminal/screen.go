package terminal

import (
	"bytes"
	"io"
	"sync"
)

// maxHeldBytes bounds the unfinished line that waits while a prompt is open.
const maxHeldBytes = 4 << 10

// A screen shares one output between the prompts and the host's own text.
type screen struct {
	mu      sync.Mutex // held while writing, so that no two texts mix
	out     io.Writer
	prompt  string // what to show again after the host's text; empty when no prompt is open
	held    []byte // the host's unfinished line, while a prompt is open
	midLine bool   // the host's last text did not end its line
}

// print writes the host's text. An open prompt is not erased, because that would
// hide what the person has typed so far while it still counts.
func (s *screen) print(text []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prompt == "" {
		return s.printLocked(text)
	}
	s.held = append(s.held, text...)
	if len(s.held) > maxHeldBytes && !bytes.HasSuffix(s.held, []byte("\n")) {
		s.held = append(s.held, '\n')
	}
	end := bytes.LastIndexByte(s.held, '\n') + 1
	if end == 0 {
		return nil
	}
	lines := string(s.held[:end])
	s.held = bytes.Clone(s.held[end:])
	_, err := io.WriteString(s.out, "\n"+lines+s.prompt)
	return err
}

func (s *screen) printLocked(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	s.midLine = text[len(text)-1] != '\n'
	_, err := s.out.Write(text)
	return err
}

// show writes our own text, from the start of a line. Again is the prompt to
// repeat after the host's text, until closePrompt.
func (s *screen) show(text, again string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prompt = again; text == "" {
		return nil
	}
	if s.midLine {
		text, s.midLine = "\n"+text, false
	}
	_, err := io.WriteString(s.out, text)
	return err
}

// closePrompt releases the host's unfinished line. If there was no answer, the
// cursor is still behind the prompt.
func (s *screen) closePrompt(answered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !answered && len(s.held) > 0 {
		s.held = append([]byte("\n"), s.held...)
	}
	_ = s.printLocked(s.held) // The next write reports a broken output.
	s.prompt, s.held = "", nil
}
