package explain

import (
	"context"

	"github.com/rxed/rxed/internal/daemon"
	"github.com/rxed/rxed/internal/fabric"
)

const opEvents = "events"

// Serve lets the clients of s follow f.
func Serve(s *daemon.Server, f *fabric.Fabric) {
	s.Handle(opEvents, func(ctx context.Context, request *daemon.Request) error {
		var options Options
		if err := request.Args(&options); err != nil {
			return err
		}
		subscription := Subscribe(f, options)
		defer subscription.Close()
		if err := request.Send(nil); err != nil { // from here on, nothing escapes the client
			return err
		}
		for r := range subscription.Records(ctx) {
			if err := request.Send(r); err != nil {
				return err
			}
		}
		return nil
	})
}

// Follow subscribes to the fabric behind a control socket.
func Follow(socket string, options Options) (*daemon.Stream[Record], error) {
	return daemon.OpenStream[Record](socket, opEvents, options)
}
