// Package durabletask is the wire format that the Durable Task SDKs speak. Its names and field numbers are theirs, and cannot change.
package durabletask
