// Package manage tests capacity units, task queues, management and access control on real nodes.
//
// A rate is checked here only in the direction that a slow machine cannot break: so many handouts must have taken at
// least so long. That a limit is also reached is measured by bench/load.
package manage
