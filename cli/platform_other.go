//go:build !linux

package cli

import "github.com/spf13/cobra"

const examples = `  coracle kubectl create deployment web --image=nginx --replicas=3
  coracle chaos --kill-command 'vagrant halt -f {}' --start-command 'vagrant up {}'`

func startUp() {}

func platformCommands() []*cobra.Command { return nil }
