// Command agent serves package spawn on its standard input, which is a socket,
// or on one TCP connection to the address given as its argument.
package main

import (
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/rxed/rxed/tests/internal/spawn"
)

func main() {
	var conn io.ReadWriteCloser = os.Stdin
	if len(os.Args) > 1 {
		var err error
		if conn, err = net.Dial("tcp", os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
	if err := spawn.Serve(conn, command, (*exec.Cmd).Start); err != nil {
		log.Fatal(err)
	}
}

func command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
