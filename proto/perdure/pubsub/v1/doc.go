// Package pubsubv1 holds the settings of Web PubSub. They are stored too, so a field keeps its number and meaning.
package pubsubv1
