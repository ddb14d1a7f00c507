// Package sabotage lets bench/chaos step a node's wall clock, fill its disk and compare its data, and plant a defect to
// show that its checks notice. All of that exists only under the build tag "chaos": in any other build, nothing can be broken.
package sabotage

import "github.com/perdure-dev/perdure/actors/defect"

// Broken reports whether the node has a defect.
func Broken(d defect.Defect) bool { return d == Planted() }

// The defects of Web PubSub.
const (
	// A node ignores the news that it has missed messages.
	GapReports defect.Defect = "gap-reports"
	// A connection is handed over without its unacknowledged messages.
	HeldMessages defect.Defect = "held-messages"
	// Nobody announces the end of a crashed node's connections.
	OrphanEvents defect.Defect = "orphan-events"
	// A node announces the end of the connections that it has handed over.
	QuietHandover defect.Defect = "quiet-handover"
)
