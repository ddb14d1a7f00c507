// Package peerv1 is what nodes say to each other. Two releases meet during an upgrade, so fields are only added.
package peerv1
