package link

import "time"

// clockSlack is less than the API's leeway for a token from the future, and than what is left of the shortest token when it is renewed.
const clockSlack = 30 * time.Second

// serverClock notices when the server's clock does not keep step with the node's timers: it was
// set, the node slept, or a server with another time took over. The node's own date plays no part.
type serverClock struct {
	// read is what the clock showed at the moment at.
	read, at time.Time
}

// jumped takes a reading, in seconds since 1970. Zero is none.
func (c *serverClock) jumped(unix int64, now time.Time) bool {
	read, first := time.Unix(unix, 0), c.at.IsZero()
	if unix == 0 || !first && read.Sub(c.read.Add(now.Sub(c.at))).Abs() <= clockSlack {
		return false
	}
	c.read, c.at = read, now
	return !first
}
