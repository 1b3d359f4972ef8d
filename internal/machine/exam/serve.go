package exam

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"github.com/muster/muster/internal/release"
)

// replyFile is the descriptor that replies go to.
const replyFile = 3

// Serve returns at once, unless this process was started by [Start]. Then it answers requests with take, and exits
// when its input ends, even in the middle of one. All that it holds ends with it.
func Serve(take func(Setting, Request) (Reply, error)) {
	if len(os.Args) != 3 || os.Args[1] != flag {
		return
	}
	var setting Setting
	if err := json.Unmarshal([]byte(os.Args[2]), &setting); err != nil {
		fmt.Fprintf(os.Stderr, "%s is for Muster's own use: %v\n", flag, err)
		os.Exit(2)
	}
	syscall.CloseOnExec(replyFile)
	requests := make(chan Request, 1)
	go func() {
		for replies := json.NewEncoder(os.NewFile(replyFile, "replies")); ; {
			_ = replies.Encode(answer(take, setting, <-requests)) // If the parent is gone, the input has ended too.
		}
	}()
	for input := json.NewDecoder(os.Stdin); ; {
		var request Request
		if input.Decode(&request) != nil {
			os.Exit(0)
		}
		requests <- request
	}
}

func answer(take func(Setting, Request) (Reply, error), setting Setting, request Request) (reply Reply) {
	_, err := release.Agree(request.Release, release.Own) // It is the asker that reports this.
	if err == nil {
		reply, err = take(setting, request)
	}
	if reply.Release = release.Own; err != nil {
		reply.Error = err.Error()
	}
	return reply
}
