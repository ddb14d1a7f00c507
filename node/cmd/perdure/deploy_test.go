package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A variable that is no flag's twin is ignored, so nothing else would notice a renamed flag.
func TestDeploymentFilesNameOnlySettingsThatExist(t *testing.T) {
	serve, _, err := newRoot().Find([]string{"serve"})
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"Dockerfile", "compose.yaml", "kubernetes/perdure.yaml"} {
		text, err := os.ReadFile("../../../deploy/" + file)
		twins := regexp.MustCompile(`PERDURE_([A-Z_]+)`).FindAllStringSubmatch(string(text), -1)
		if err != nil || len(twins) == 0 {
			t.Fatalf("%s has no settings: %v", file, err)
		}
		for _, twin := range twins {
			if serve.Flags().Lookup(strings.ToLower(strings.ReplaceAll(twin[1], "_", "-"))) == nil {
				t.Errorf("%s sets %s, and perdure serve has no such flag", file, twin[0])
			}
		}
	}
}
