package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A plant is a mechanism that a server built with the tag "chaos" can be told to do without.
type plant struct {
	mechanism string
	// faults are those under which the mechanism is needed.
	faults string
	// complaint matches the failure of the check that must notice.
	complaint string
}

var plants = []plant{
	{"output-gate", "isolate,kill", "linearizable|one of the"},
	{"outbox-deduplication", "lose-answers", "one of the (families|transfers)|the books say"},
	{"request-deduplication", "lose-answers", "linearizable|one of the event series"},
	{"allocator-lease", "restart,isolate", "a queue limited to"},
	{"permit-recount", "restart", "a queue capped at"},
	{"replicated-deletes", "crash-workers", "the stored data of .* differs"},
	{"lease-adoption", "restart", "the activity .* ran again"},
	{"signal-delivery", "crash-workers", "the operations on entity"},
	{"clean-refusal", "flood", "was refused, and yet took effect"},
	{"whole-payloads", "crash-workers", "one of the large payloads: the output"},
	{"whole-pages", "crash-workers", "one of the queries: a query"},
	{"lock-release", "crash-workers", "stayed locked|one of the transfers"},
	{"rewind", "crash-workers", "its rewind was acknowledged"},
	{"gap-reports", "isolate", "a reliable client .* never got"},
	{"held-messages", "restart", "a reliable client .* (never got|sequence id)"},
	{"orphan-events", "kill", "no disconnected event"},
	{"quiet-handover", "restart", "disconnected events"},
}

func mechanisms() (names []string) {
	for _, p := range plants {
		names = append(names, p.mechanism)
	}
	return names
}

func choosePlants(list string) (chosen []plant, err error) {
	switch list {
	case "":
		return nil, nil
	case "all":
		return plants, nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(mechanisms(), strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf(`-planted takes "all", or some of %s`, strings.Join(mechanisms(), ", "))
		}
		chosen = append(chosen, plants[i])
	}
	return chosen, nil
}

// runPlanted reports whether each planted fault was noticed by its check.
func runPlanted(s settings) bool {
	noticed := 0
	for _, p := range s.planted {
		began := time.Now()
		complaint, err := p.try(s)
		if err != nil {
			fmt.Printf("%s WENT UNNOTICED: %v\n", p.mechanism, err)
			continue
		}
		fmt.Printf("%s was noticed in %.0f s: %s\n", p.mechanism, time.Since(began).Seconds(), complaint)
		noticed++
	}
	fmt.Printf("%d of %d planted faults were noticed.\n", noticed, len(s.planted))
	return noticed == len(s.planted)
}

// try runs seeds until one fails with the plant's complaint, since some faults bite only if the timing is right.
func (p plant) try(s settings) (complaint string, err error) {
	s.broken, s.origins = p.mechanism, origins[:1]
	if s.faults, err = chooseFaults(p.faults); err != nil {
		return "", err
	}
	if s.evidence, err = os.MkdirTemp("", "perdure-planted-"); err != nil {
		return "", err
	}
	var reports string
	for _, seed := range s.seeds {
		report, failures := runSeed(s, seed)
		if i := slices.IndexFunc(failures, regexp.MustCompile(p.complaint).MatchString); i >= 0 {
			return failures[i], os.RemoveAll(s.evidence)
		}
		reports += "\n" + report
	}
	return "", fmt.Errorf("no failure matched %q%s", p.complaint, reports)
}
