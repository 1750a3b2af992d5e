package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
)

// version names the release. The Makefile reads it too.
const version = "0.2.0"

// archivedCommit is filled in by git archive, because Go finds no commit in an archive.
const archivedCommit = "$Format:%H$"

func versionLine() string {
	var settings []debug.BuildSetting
	if info, ok := debug.ReadBuildInfo(); ok {
		settings = info.Settings
	}
	return fmt.Sprintf("gateway %s commit %s %s %s/%s", version, commit(settings, archivedCommit), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// commit prefers the archived commit. If the archive is unpacked inside another repository, Go reports that repository's commit.
func commit(settings []debug.BuildSetting, archived string) string {
	const digits = 12
	if !strings.HasPrefix(archived, "$") {
		return fmt.Sprintf("%.*s", digits, archived)
	}
	revision, changes := "unknown", ""
	for _, setting := range settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			changes = "-dirty"
		}
	}
	return fmt.Sprintf("%.*s%s", digits, revision, changes)
}
