package core

import (
	"net"
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// maxNotes bounds the notes of a link, and those that an endpoint logs.
const maxNotes = 64

func (l *link) Dialled() bool { return l.dialled }

func (l *link) Addresses() (local, remote net.Addr) { return l.conn.LocalAddr(), l.conn.RemoteAddr() }

func (l *link) Encrypted() bool { return l.encrypted }

func (l *link) Silence() time.Duration { return l.endpoint.timeout }

func (l *link) Note(text string) { l.note(zapcore.WarnLevel, text) }

func (l *link) Notes() []string {
	l.endpoint.mu.Lock()
	defer l.endpoint.mu.Unlock()
	return slices.Clone(l.notes)
}

// note logs a text only for the first of an endpoint's links that has it.
func (l *link) note(level zapcore.Level, text string) {
	add := func(notes *[]string) bool {
		l.endpoint.mu.Lock()
		defer l.endpoint.mu.Unlock()
		if slices.Contains(*notes, text) {
			return false
		}
		*notes = append((*notes)[len(*notes)/maxNotes:], text) // The oldest makes way.
		return true
	}
	if add(&l.notes) && add(&l.endpoint.logged) {
		l.endpoint.log.Log(level, text, zap.Stringer("peer", l.peer))
	}
}
