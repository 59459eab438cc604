// Checks Playhead's checkpoints and proofs with the code of Go's checksum database.
//
// It reads claims as JSON, one after another, and prints a line for each: "ok", or why not.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// A claim says that Key signed Checkpoint. With Leaf, it also says that the leaf is entry Number
// of that tree. With Earlier, it also says that the tree extends that checkpoint's.
type claim struct {
	Key        string
	Checkpoint string
	Leaf       []byte
	Number     int64
	Earlier    string
	Proof      []tlog.Hash
}

func (c claim) check() error {
	origin, tree, err := open(c.Checkpoint, c.Key)
	if err != nil {
		return err
	}
	if c.Leaf != nil {
		return tlog.CheckRecord(c.Proof, tree.N, tree.Hash, c.Number, tlog.RecordHash(c.Leaf))
	}
	if c.Earlier == "" {
		return nil
	}
	earlierOrigin, earlier, err := open(c.Earlier, c.Key)
	if err != nil {
		return err
	}
	if earlierOrigin != origin {
		return errors.New("the checkpoints are of different logs")
	}
	return tlog.CheckTree(c.Proof, tree.N, tree.Hash, earlier.N, earlier.Hash)
}

// open parses the text itself, since tlog.ParseTree accepts only the origin of Go's own log.
func open(checkpoint, key string) (origin string, tree tlog.Tree, err error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return "", tree, err
	}
	signed, err := note.Open([]byte(checkpoint), note.VerifierList(verifier))
	if err != nil {
		return "", tree, err
	}
	lines := strings.Split(signed.Text, "\n")
	if len(lines) < 4 {
		return "", tree, errors.New("the note is not a checkpoint")
	}
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err != nil {
		return "", tree, err
	}
	tree.Hash, err = tlog.ParseHash(lines[2])
	return lines[0], tree, err
}

func main() {
	claims := json.NewDecoder(os.Stdin)
	claims.DisallowUnknownFields()
	for {
		var next claim
		if err := claims.Decode(&next); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := next.check(); err != nil {
			fmt.Println("rejected:", err)
		} else {
			fmt.Println("ok")
		}
	}
}
