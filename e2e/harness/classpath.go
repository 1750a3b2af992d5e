package harness

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Version is a release of a broker.
type Version string

// The releases that the gateway is tested against.
const (
	RocketMQ55 Version = "5.5.0"
	RocketMQ5  Version = "5.3.3"
	RocketMQ4  Version = "4.9.7"

	Pulsar40 Version = "4.0.7"
	Pulsar42 Version = "4.2.4"
	// pulsarProxyVersion is the nearest to Pulsar40 whose proxy is published.
	pulsarProxyVersion Version = "4.0.6"
)

func (v Version) is4() bool { return strings.HasPrefix(string(v), "4.") }

// classPath returns the class path of a release's servers and of the programs in java/. The first call downloads the jars.
func (l *Lab) classPath(ctx context.Context, version Version) (string, error) {
	if version.is4() {
		return l.resolve(ctx, "rocketmq", version, ".", "!proxy", "OfficialClient.java")
	}
	return l.resolve(ctx, "rocketmq", version, ".", "proxy", "OfficialClient.java", "LoopbackProxy.java")
}

func (l *Lab) pulsarClassPath(ctx context.Context, version Version, profiles string) (string, error) {
	return l.resolve(ctx, "pulsar", version, "pulsar", profiles, "PulsarReader.java")
}

// Download fills the cache with the releases that `make e2e` starts. It takes them in turn, because they share Maven's repository.
func (l *Lab) Download(ctx context.Context) error {
	for _, version := range []Version{RocketMQ5, RocketMQ4, RocketMQ55} {
		if _, err := l.classPath(ctx, version); err != nil {
			return err
		}
	}
	_, err := l.pulsarClassPath(ctx, Pulsar40, "!proxy")
	return err
}

// resolve takes the POM and the programs from a directory below java/.
func (l *Lab) resolve(ctx context.Context, product string, version Version, dir, profiles string, programs ...string) (string, error) {
	sources := filepath.Join(l.root, "e2e", "harness", "java", dir)
	release, pom := filepath.Join(l.cache, product+"-"+string(version)), filepath.Join(sources, "pom.xml")
	for i, program := range programs {
		programs[i] = filepath.Join(sources, program)
	}
	pomHash, pomErr := hashFiles(pom)
	programsHash, programsErr := hashFiles(programs...)
	if err := errors.Join(pomErr, programsErr); err != nil {
		return "", err
	}

	jars := filepath.Join(release, "lib-"+pomHash)
	err := fillOnce(jars, func(dir string) error {
		maven, err := Require("mvn", "maven")
		if err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, maven, "--batch-mode", "--quiet", "--file", pom, "--activate-profiles", profiles,
			"-D"+product+".version="+string(version), "-DincludeScope=runtime", "-DoutputDirectory="+dir, "dependency:copy-dependencies"))
	})
	if err != nil {
		return "", fmt.Errorf("download %s %s: %w", product, version, err)
	}
	jars = filepath.Join(jars, "*")

	classes := filepath.Join(release, "classes-"+programsHash)
	err = fillOnce(classes, func(dir string) error {
		javac, err := Require("javac", "default-jdk-headless")
		if err != nil {
			return err
		}
		flags := []string{"-J-XX:TieredStopAtLevel=1", "--release", "17", "-proc:none", "-Xlint:all,-path,-classfile", "-Werror", "-cp", jars, "-d", dir}
		return run(exec.CommandContext(ctx, javac, append(flags, programs...)...))
	})
	if err != nil {
		return "", fmt.Errorf("compile the Java programs for %s %s: %w", product, version, err)
	}
	return classes + string(filepath.ListSeparator) + jars, nil
}

func hashFiles(paths ...string) (string, error) {
	var all []byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		all = append(all, content...)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(all)), nil
}

// fillOnce makes a cached directory unless it exists. It appears whole or not at all.
func fillOnce(dir string, fill func(dir string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := fill(partial); err != nil {
		return err
	}
	if err := os.Rename(partial, dir); err != nil && !os.IsExist(err) { // Another run may have been quicker.
		return err
	}
	return nil
}
