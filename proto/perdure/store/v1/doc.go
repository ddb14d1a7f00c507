// Package storev1 holds the records on disk and in backups. Every later release reads them, so a field keeps its
// number and meaning.
package storev1
