package main

import (
	"os"
	"sync"
)

func main() {
	file, _ := os.OpenFile("data", os.O_WRONLY, 0)
	var writers sync.WaitGroup
	for first := int64(0); first < 9000; first += 500 {
		writers.Add(1)
		go func(first int64) {
			defer writers.Done()
			for turn := first; turn < first+500; turn++ {
				file.WriteAt(make([]byte, 1000), turn*1000)
			}
		}(first)
	}
	writers.Wait()
}
