package cli

import (
	"bytes"
	"fmt"

	"k8s.io/client-go/rest"

	"coracle/cli/dashboard"
	"coracle/cli/dashboard/recorder"
	"coracle/lab"
)

// labOf returns the lab that runs the cluster, or nil. Only root can see one.
func labOf(config *rest.Config) dashboard.Lab {
	for _, l := range lab.All() {
		if own, err := l.ClientConfig(); err == nil && bytes.Equal(own.CAData, config.CAData) {
			_ = addSystemPath(nil, nil) // starting a host says what it lacks
			return namedLab(l.Name)
		}
	}
	return nil
}

// namedLab reads the lab's record for each call, since other commands change it.
type namedLab string

func (name namedLab) Hosts() (map[string]recorder.Host, error) {
	l, err := lab.Open(string(name))
	if err != nil {
		return nil, err
	}
	hosts := map[string]recorder.Host{}
	for _, h := range l.Hosts {
		hosts[h.Name] = recorder.Host{Role: string(h.Role), State: h.State()}
	}
	return hosts, nil
}

func (name namedLab) Do(action, host string) error {
	l, err := lab.Open(string(name))
	if err != nil {
		return err
	}
	do := map[string]func([]string) error{"kill": l.Kill, "start": l.Start, "cut": l.Cut, "heal": l.Heal, "resume": l.Resume}[action]
	if do == nil {
		return fmt.Errorf("%q is nothing that a host can do", action)
	}
	return do([]string{host})
}
