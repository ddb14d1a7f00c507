package replica

import (
	"fmt"
	"os"

	"golang.org/x/sys/windows"
)

// fileIdentity returns a file's index on its volume.
func fileIdentity(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var info windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &info)
	return fmt.Sprintf("%d.%d", info.FileIndexHigh, info.FileIndexLow), err
}
