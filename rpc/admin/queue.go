package admin

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/perdure-dev/perdure/actors/fault"
	"github.com/perdure-dev/perdure/cluster/catalog"
	adminv1 "github.com/perdure-dev/perdure/proto/perdure/admin/v1"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// MaxRate is the highest limit that a queue may have.
const MaxRate = math.MaxInt32

// SetQueue creates, changes, pauses or resumes a queue.
func (s *Service) SetQueue(ctx context.Context, req *adminv1.SetQueueRequest) (*adminv1.SetQueueResponse, error) {
	if req.GetActionsPerSecond() > MaxRate {
		return nil, fault.Invalid.Errorf("a queue's rate is at most %d a second", MaxRate)
	}
	var (
		stored  *storev1.TaskQueue
		created bool
	)
	_, err := s.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		hub, queue, missing := findQueue(c, req.Hub, req.Queue)
		if hub == nil {
			return missing
		}
		if err := checkMode(req.Mode, missing, "queue", req.Queue); err != nil {
			return err
		}
		before := proto.CloneOf(queue)
		if created = queue == nil; created {
			queue = &storev1.TaskQueue{Id: catalog.NewID(c), Name: req.Queue}
			hub.Queues = append(hub.Queues, queue)
		}
		if req.ActionsPerSecond != nil {
			queue.ActionsPerSecond = *req.ActionsPerSecond
		}
		if req.Paused != nil {
			queue.Paused = *req.Paused
		}
		if !proto.Equal(queue, before) {
			queue.Changed = c.Revision + 1
		}
		stored = queue
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &adminv1.SetQueueResponse{Queue: s.showQueue(stored), Created: created, Revision: stored.Changed}, nil
}

// DeleteQueue deletes a queue and none of its work.
func (s *Service) DeleteQueue(ctx context.Context, req *adminv1.DeleteQueueRequest) (*adminv1.DeleteQueueResponse, error) {
	view, err := s.Catalog.Update(ctx, func(c *storev1.Catalog) error {
		hub, queue, err := findQueue(c, req.Hub, req.Queue)
		if err == nil {
			hub.Queues = slices.DeleteFunc(hub.Queues, func(other *storev1.TaskQueue) bool { return other == queue })
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &adminv1.DeleteQueueResponse{Revision: view.Revision}, nil
}

// findQueue returns the hub even with an error, if only the queue is missing.
func findQueue(c *storev1.Catalog, path, name string) (*storev1.Hub, *storev1.TaskQueue, error) {
	if err := catalog.CheckName("queue", name); err != nil {
		return nil, nil, err
	}
	hub := catalog.FindHub(c, path)
	if hub == nil {
		return nil, nil, catalog.HubNotFound(path)
	}
	if i := slices.IndexFunc(hub.Queues, func(q *storev1.TaskQueue) bool { return strings.EqualFold(q.Name, name) }); i >= 0 {
		return hub, hub.Queues[i], nil
	}
	return hub, nil, fault.NotFound.Errorf("the hub %s has no queue %s", cmp.Or(path, catalog.Default), name)
}

func (s *Service) showQueue(stored *storev1.TaskQueue) *adminv1.Queue {
	return &adminv1.Queue{Name: stored.Name, ActionsPerSecond: stored.ActionsPerSecond, Paused: stored.Paused, InForce: s.inForce(stored.Changed)}
}
