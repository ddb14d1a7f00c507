// Package adminv1 is the admin API, behind the CLI and the dashboard. Scripts rely on its JSON names.
package adminv1
