package main

// The container image holds no certificates. These roots serve, only where the system has none, to reach an identity
// provider or an event handler over TLS.
import _ "golang.org/x/crypto/x509roots/fallback"
