// Download fetches the brokers' jars ahead of the tests, so that CI can do other work meanwhile.
package main

import (
	"context"
	"errors"
	"log"

	"mqgateway/e2e/harness"
)

func main() {
	lab, err := harness.NewLab()
	if err == nil {
		err = errors.Join(lab.Download(context.Background()), lab.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}
