package scheduler

import (
	"fmt"
	"slices"
	"strings"
)

// refusalCounts counts the nodes that were refused for each reason.
type refusalCounts map[string]int

func (r refusalCounts) add(reasons ...string) {
	for _, reason := range reasons {
		r[reason]++
	}
}

func (r refusalCounts) String() string {
	var parts []string
	for reason, nodes := range r {
		if nodes > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", nodes, reason))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func noneAvailable(nodes int, why string) string {
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, why)
}
