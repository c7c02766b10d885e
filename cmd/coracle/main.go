// Command coracle runs labs, imports images and carries kubectl.
package main

import (
	"os"

	"coracle/cli"
)

func main() { os.Exit(cli.Main()) }
