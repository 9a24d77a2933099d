package main

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"github.com/rxed/rxed/internal/fabric"
	"github.com/rxed/rxed/internal/metrics"
)

// maxScrapers bounds the descriptors that connections to --metrics take from the
// clients. One more waits until another has closed, or has idled out.
const maxScrapers = 16

// A metricsFlag is the --metrics flag of serve.
type metricsFlag struct{ addr string }

func (m *metricsFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&m.addr, "metrics", "",
		"serve the counters to Prometheus at http://`ADDR`/metrics, such as 127.0.0.1:9791")
}

// serve serves f's metrics, if they were asked for, until stop is called.
func (m *metricsFlag) serve(f *fabric.Fabric, log *slog.Logger) (stop func() error, err error) {
	if m.addr == "" {
		return func() error { return nil }, nil
	}
	listener, err := net.Listen("tcp", m.addr)
	if err != nil {
		return nil, fmt.Errorf("--metrics needs a free HOST:PORT, such as 127.0.0.1:9791: %w", err)
	}
	const patience = 30 * time.Second
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.Handler(f))
	server := &http.Server{
		Handler: mux, ReadTimeout: patience, WriteTimeout: patience,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go server.Serve(netutil.LimitListener(listener, maxScrapers)) //nolint:errcheck // it ends only when it is closed
	log.Info("metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return server.Close, nil
}
