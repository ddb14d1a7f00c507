// Package storage tests what real nodes keep: backups, damaged and full disks, floods, and the formats of earlier releases.
package storage
