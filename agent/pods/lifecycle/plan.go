package lifecycle

import "time"

// keptRuns leaves the current run and the one that `logs --previous` shows.
const keptRuns = 2

// Plan is all that should be under way for a pod, whether or not it already is.
type Plan struct {
	Steps []Step
	// Recheck is when the plan or the status changes by itself. Zero is never.
	Recheck time.Time
}

type planner struct {
	*State
	now  time.Time
	plan Plan
}

// Plan changes nothing in the state.
func (s *State) Plan(now time.Time) Plan {
	p := planner{State: s, now: now}
	if s.Finished() {
		p.clearAway()
		return p.plan
	}
	p.reached(s.activeUntil())
	p.surroundings()
	p.starts()
	for _, c := range s.Containers {
		if run := c.live(); run != nil {
			p.tend(c, run)
		}
		if len(c.Runs) > keptRuns {
			p.add(c.step(Prune, c.Runs[0].ID))
		}
	}
	return p.plan
}

func (c *Container) step(action Action, subject string) Step {
	return Step{Task: Task{action, c.Spec.Name}, Subject: subject}
}

// reached reports whether the time has come, and otherwise asks for a new plan when it does.
func (p *planner) reached(moment time.Time) bool {
	if !p.now.Before(moment) {
		return true
	}
	if p.plan.Recheck.IsZero() || moment.Before(p.plan.Recheck) {
		p.plan.Recheck = moment
	}
	return false
}

func (p *planner) add(step Step) {
	if p.reached(p.Troubles[step.Task].RetryAt) {
		p.plan.Steps = append(p.plan.Steps, step)
	}
}

// clearAway waits for every other step, so that none makes something behind its back.
func (p *planner) clearAway() {
	step, done := Step{Task: Task{Action: Release}}, p.Released || p.Removed
	if p.Absent || p.Pod.DeletionTimestamp != nil {
		step.Action, done = Remove, p.Removed
	}
	if !done && (len(p.Busy) == 0 || p.Busy[step]) {
		p.add(step)
	}
}

// surroundings keeps files fresh also while a pod stops, which may take longer than a token lasts.
func (p *planner) surroundings() {
	if !p.Attached && p.end == nil {
		p.add(Step{Task: Task{Action: Attach}})
	}
	if p.Absent {
		return
	}
	sync, volumes := Task{Action: SyncVolumes}, p.Volumes
	if volumes.Synced != volumes.Wanted || p.Troubles[sync].Count > 0 || !volumes.Refresh.IsZero() && p.reached(volumes.Refresh) {
		p.add(Step{Task: sync})
	}
	if volumes.Limited && volumes.Ready && p.end == nil {
		p.add(Step{Task: Task{Action: WatchVolumes}})
	}
}

// starts fetches images side by side and beside the network and the volumes,
// but starts containers in their order: people rely on a postStart hook
// holding back the containers after it.
func (p *planner) starts() {
	prepared := p.Attached && p.Volumes.Ready && p.Volumes.Synced == p.Volumes.Wanted
	gate, held := p.gate(), false
	for i, c := range p.Containers {
		pull, start := c.step(Pull, c.Spec.Image), c.step(Start, "")
		if p.due(i, gate) && p.reached(p.restsUntil(c)) {
			if c.Image == nil {
				p.reached(p.Troubles[pull.Task].At.Add(pullErrorShown))
				if p.reached(p.Troubles[start.Task].RetryAt) {
					p.add(pull)
				}
			} else if prepared && (!held || c.Role == Ephemeral) {
				p.add(start)
			}
			held = held || p.Troubles[pull.Task].Count+p.Troubles[start.Task].Count == 0
		}
		held = held || c.live() != nil && !c.hooked() && c.live().Order == nil
	}
}

func (p *planner) tend(c *Container, run *Run) {
	order := run.Order
	switch {
	case order == nil:
	case !order.signalled.IsZero():
		stop := c.step(Stop, run.ID)
		stop.KillAt = order.killAt()
		p.add(stop)
	default:
		p.reached(order.deadline)
		if !order.Hooked {
			p.add(c.step(PreStop, run.ID))
		}
	}
	if !c.longLived() || p.IP == "" {
		return
	}
	if order == nil {
		switch {
		case !c.hooked():
			p.add(c.step(PostStart, run.ID))
		case !c.started():
			p.add(c.step(Startup, run.ID))
		case c.Spec.LivenessProbe != nil:
			p.add(c.step(Liveness, run.ID))
		}
	}
	if c.started() && c.Spec.ReadinessProbe != nil {
		p.add(c.step(Readiness, run.ID))
	} else if c.started() && !run.Ready && order == nil && p.Attached {
		p.add(c.step(AwaitPorts, run.ID))
	}
}
