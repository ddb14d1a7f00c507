// Package operate tests what on-call engineers use, through the CLI of real nodes: search, bulk jobs, schedules and the audit.
package operate
