// Package subprotocolv1 holds the frames of Web PubSub's protobuf subprotocols. Their field numbers are Azure's.
package subprotocolv1
