package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	restate "github.com/restatedev/sdk-go"
	restateserver "github.com/restatedev/sdk-go/server"

	"github.com/perdure-dev/perdure/bench/workload/drive"
)

var nodeCount = flag.Int("nodes", 1, "Restate's nodes")

// settleTime lets a new cluster finish moving its partitions and their leaders, which goes on for seconds after it first answers.
const settleTime = 5 * time.Second

// measureRestate spreads its calls over all nodes. Its steps run inside the handler, which is less work than dispatching them.
func measureRestate(ctx context.Context, dir string) (drive.Figures, error) {
	cluster, err := newRestateCluster(ctx, *nodeCount)
	if err != nil {
		return drive.Figures{}, err
	}
	defer cluster.stop()
	if err := cluster.start(ctx, dir); err != nil {
		return drive.Figures{}, err
	}
	pace := new(drive.Pace)
	service, err := serveSequence(ctx, pace)
	if err != nil {
		return drive.Figures{}, err
	}
	defer service.Close()

	run := func(ctx context.Context, lane int, id string) error {
		var output string
		if err := post(ctx, cluster[lane%len(cluster)].ingress+"/Sequence/"+id+"/run", `"`+id+`"`, &output); err != nil {
			return err
		}
		return checkOutput(id, output)
	}
	attempts := 0
	err = eventually(ctx, func() error {
		err := post(ctx, cluster[0].admin+"/deployments", `{"uri":"http://`+service.Addr+`"}`, new(any))
		for lane := 0; err == nil && lane < len(cluster); lane++ {
			attempts++
			err = run(ctx, lane, fmt.Sprint("first-", attempts))
		}
		return err
	})
	if err != nil {
		return drive.Figures{}, err
	}
	if len(cluster) > 1 {
		select {
		case <-time.After(settleTime):
		case <-ctx.Done():
		}
	}
	return drive.Measure(ctx, drive.Server{Run: run, CPU: cluster.cpu, Pace: pace}, *plan)
}

// httpClient keeps every connection that it has opened, since an open loop has no fixed number in flight.
var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: math.MaxInt}}

func post(ctx context.Context, url, body string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= 300 {
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return json.Unmarshal(text, answer)
}

func serveSequence(ctx context.Context, pace *drive.Pace) (*http.Server, error) {
	run := restate.NewWorkflowHandler(func(ctx restate.WorkflowContext, value string) (string, error) {
		for range 3 {
			next, err := restate.Run(ctx, func(restate.RunContext) (string, error) {
				pace.Step()
				return value + "+", nil
			})
			if err != nil {
				return "", err
			}
			value = next
		}
		pace.Turn()
		return value, nil
	})
	handler, err := restateserver.NewRestate().WithLogger(slog.DiscardHandler, true).Bind(restate.NewWorkflow("Sequence").Handler("run", run)).Handler()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	service := &http.Server{Addr: listener.Addr().String(), Handler: handler, Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 2000}}
	service.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = service.Serve(listener) }() // It ends with Close.
	return service, nil
}
