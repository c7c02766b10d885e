package chaos

import (
	"context"
	"fmt"

	"coracle/lab"
)

// LabKinds are the faults of a lab's hosts. It refuses a lab that has one
// already, which mending would undo behind the user's back.
func LabKinds(l *lab.Lab) ([]Kind, error) {
	names := map[lab.Role][]string{}
	for _, h := range l.Hosts {
		if h.State() != lab.Healthy {
			return nil, fmt.Errorf("host %s is %s; first run %s, %s or %s", h.Name, h.State(), l.Hint("start"), l.Hint("resume"), l.Hint("heal"))
		}
		names[h.Role] = append(names[h.Role], h.Name)
	}
	onHost := func(do func([]string) error) func(context.Context, string) error {
		return func(_ context.Context, host string) error { return do([]string{host}) }
	}
	back := map[lab.Role]func(context.Context, string) bool{lab.Server: func(ctx context.Context, server string) bool {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		return l.Readiness(ctx)[server]
	}}
	var kinds []Kind
	for _, role := range []lab.Role{lab.Node, lab.Server} {
		kinds = append(kinds,
			Kind{"kill-" + string(role), names[role], onHost(l.Kill), onHost(l.Start), "start", back[role]},
			Kind{"pause-" + string(role), names[role], onHost(l.Pause), onHost(l.Resume), "resume", back[role]},
			Kind{"cut-" + string(role), names[role], onHost(l.Cut), onHost(l.Heal), "heal", back[role]})
	}
	return append(kinds,
		Kind{Name: "kill-agent", Targets: names[lab.Node], Break: func(_ context.Context, node string) error { return l.CrashAgent(node) }},
		Kind{Name: "kill-containerd", Targets: names[lab.Node], Break: func(_ context.Context, node string) error { return l.CrashContainerd(node) }},
	), nil
}
