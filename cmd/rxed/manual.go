//go:build manual

package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"
)

// Built with the tag manual, the program writes its manual pages into the
// directory that it is given. The tag keeps a Markdown engine out of rxed itself.
func init() {
	root := newRootCommand()
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Source: "rxed", Manual: "User Commands"}, os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
