// Package daemon is the control socket: the server in `rxed serve` and in every
// plain `rxed run`, and its clients.
//
// On Linux one kernel serves all programs, and tools such as rdma(8) ask it over
// netlink. Here a Unix socket does both jobs. A connection carries one request and
// then its responses, each a line of JSON; start at Server.Serve and at Follow.
//
// After an attach request, the connection carries the system calls that a launcher
// (`rxed run --attach`) has trapped. attach.go has those messages, remote.go the
// launcher's side and session.go the daemon's.
package daemon
