// Overwrites the file that it is given, 1,000 bytes at a time.
package main

import (
	"bytes"
	"os"
)

func main() {
	file, err := os.OpenFile(os.Args[1], os.O_WRONLY, 0)
	if err != nil {
		panic(err)
	}
	about, _ := file.Stat()
	piece := bytes.Repeat([]byte("n"), 1000)
	for left := about.Size(); left >= 1000; left -= 1000 {
		if _, err := file.Write(piece); err != nil {
			panic(err)
		}
	}
	if err := file.Sync(); err != nil {
		panic(err)
	}
}
