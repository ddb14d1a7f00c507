package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/centrifugal/centrifuge"
	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/perdure-dev/perdure/bench/workload/drive"
)

// The same as in bench/load's fan-out.
const (
	clients      = 1000
	messageBytes = 2048
	window       = 16
)

// The documentation of centrifuge's ConnectReply offers this to save system calls, and so CPU, at a high rate of messages.
var writeDelay = flag.Duration("write-delay", 0, "how long centrifuge gathers messages for one write")

// serveCentrifuge subscribes each client to the channel that it is named for, and lets it publish.
func serveCentrifuge(context.Context, string) (drive.Figures, error) {
	node, err := centrifuge.New(centrifuge.Config{})
	if err != nil {
		return drive.Figures{}, err
	}
	node.OnConnecting(func(_ context.Context, e centrifuge.ConnectEvent) (centrifuge.ConnectReply, error) {
		return centrifuge.ConnectReply{
			Credentials:   &centrifuge.Credentials{},
			Subscriptions: map[string]centrifuge.SubscribeOptions{e.Name: {}},
			WriteDelay:    *writeDelay,
			// From the same place: a frame may hold all that waits, and the queue need not grow for it.
			MaxMessagesInFrame: -1,
			QueueInitialCap:    2 * window,
		}, nil
	})
	node.OnConnect(func(c *centrifuge.Client) {
		c.OnPublish(func(_ centrifuge.PublishEvent, done centrifuge.PublishCallback) { done(centrifuge.PublishReply{}, nil) })
	})
	if err := node.Run(); err != nil {
		return drive.Figures{}, err
	}
	return drive.Figures{}, http.ListenAndServe(flag.Arg(1), centrifuge.NewWebsocketHandler(node, centrifuge.WebsocketConfig{}))
}

// measureCentrifuge gives deliveries a second, and the server's CPU for each.
func measureCentrifuge(ctx context.Context, dir string) (drive.Figures, error) {
	addresses, err := freeAddresses(ctx, 1)
	self, unknown := os.Executable()
	if err := errors.Join(err, unknown); err != nil {
		return drive.Figures{}, err
	}
	address := addresses[0]
	s, err := start(dir, exec.CommandContext(ctx, self, "-write-delay", writeDelay.String(), "serve-centrifuge", address))
	if err != nil {
		return drive.Figures{}, err
	}
	defer s.stop()
	conns := make([]*websocket.Conn, clients)
	for n := range conns {
		if err := eventually(ctx, func() (err error) {
			conns[n], err = subscribe(ctx, address, fmt.Sprint("g", n / *group))
			return err
		}); err != nil {
			return drive.Figures{}, err
		}
	}

	var delivered atomic.Int64
	listening, stop := context.WithCancel(ctx)
	defer stop()
	receivers, listening := errgroup.WithContext(listening)
	var senders errgroup.Group
	began := time.Now()
	before := s.cpu()
	for first := 0; first < clients; first += *group {
		onTheirWay := make(chan struct{}, window)
		var arrivals atomic.Int64
		for _, conn := range conns[first : first+*group] {
			receivers.Go(func() error {
				return receive(listening, conn, func() {
					delivered.Add(1)
					if arrivals.Add(1)%int64(*group) == 0 {
						<-onTheirWay
					}
				})
			})
		}
		frame := fmt.Appendf(nil, `{"id":2,"publish":{"channel":"g%d","data":%q}}`, first / *group, strings.Repeat("x", messageBytes))
		senders.Go(func() error {
			// Once the window is full of places that no message holds, every message has arrived.
			for unused := 0; unused < window; {
				select {
				case onTheirWay <- struct{}{}:
				case <-listening.Done():
					return context.Cause(listening)
				}
				if time.Since(began) > plan.Duration {
					unused++
				} else if err := conns[first].Write(ctx, websocket.MessageText, frame); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = senders.Wait()
	count := float64(delivered.Load())
	result := drive.Figures{Rate: count / time.Since(began).Seconds(), CPUMillis: (s.cpu() - before).Seconds() * 1000 / count}
	stop()
	_ = receivers.Wait() // They have been told to stop.
	return result, err
}

func subscribe(ctx context.Context, address, channel string) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(ctx, "ws://"+address, nil) //nolint:bodyclose // The connection owns it.
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	if err := conn.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"id":1,"connect":{"name":%q}}`, channel)); err != nil {
		return nil, err
	}
	_, _, err = conn.Read(ctx)
	return conn, err
}

// receive reads frames, each of which may hold several lines.
func receive(ctx context.Context, conn *websocket.Conn, arrived func()) error {
	for frame := new(bytes.Buffer); ; frame.Reset() {
		_, reader, err := conn.Reader(ctx)
		if err == nil {
			_, err = frame.ReadFrom(reader)
		}
		for line := range bytes.Lines(frame.Bytes()) {
			if len(line) > messageBytes {
				arrived()
			} else if string(bytes.TrimSpace(line)) == "{}" {
				err = conn.Write(ctx, websocket.MessageText, []byte("{}"))
			}
		}
		if err != nil {
			return err
		}
	}
}
