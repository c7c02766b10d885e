package main

import (
	"crypto/rand"
	"flag"
	"fmt"
	"net"
	"os"
	"time"
)

const testimonyGap = 5 * time.Millisecond

func init() {
	flag.Func("witness", "keep sending the hostname, a name for this process and $NODE_NAME to this UDP `address`", func(address string) error {
		conn, err := net.Dial("udp", address)
		if err == nil {
			go testify(conn)
		}
		return err
	})
}

// testify takes no notice of failures, like a writer that does not know it has been replaced.
func testify(witness net.Conn) {
	hostname, _ := os.Hostname()
	process := rand.Text()
	for range time.Tick(testimonyGap) {
		_, _ = fmt.Fprintln(witness, hostname, process, os.Getenv("NODE_NAME"))
	}
}
