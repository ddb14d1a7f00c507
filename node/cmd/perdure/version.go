package main

import (
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func init() { register("", versionCommand) }

func versionCommand() *cobra.Command {
	return local(&cobra.Command{
		Use:     "version",
		Short:   "Print this binary's release and commit",
		Example: "  perdure version --json",
	}, func(p *printer, _ []string) error {
		info, _ := debug.ReadBuildInfo()
		b := describeBuild(info)
		return p.done(b, "%s", b)
	})
}

// build is what Go stamped on the binary, so `go install` and `make dist` need no flags to agree.
type build struct {
	Version string `json:"version"`
	// Commit is empty unless the binary was built in a Git checkout.
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func describeBuild(info *debug.BuildInfo) build {
	b := build{Version: "devel", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info == nil {
		return b
	}
	if strings.HasPrefix(info.Main.Version, "v") {
		b.Version = info.Main.Version
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = setting.Value
		}
	}
	return b
}

func (b build) String() string {
	details := b.Go + ", " + b.Platform
	if b.Commit != "" {
		details = "commit " + b.Commit[:min(12, len(b.Commit))] + ", " + details
	}
	return "perdure " + b.Version + " (" + details + ")"
}
