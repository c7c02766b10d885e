package job

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, as sorted spans that do not touch.
// Its size follows the gaps, so a Job may have billions of completions.
type indexes []span

type span struct{ first, last int }

// parseIndexes reads a list like "1,3-5", and keeps what is well formed and below limit.
func parseIndexes(text string, limit int) indexes {
	var set indexes
	for item := range strings.SplitSeq(text, ",") {
		from, to, _ := strings.Cut(item, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if last = min(last, limit-1); firstErr == nil && lastErr == nil && first <= last {
			set.addSpan(span{first, last})
		}
	}
	return set
}

func (s indexes) String() string {
	items := make([]string, len(s))
	for i, span := range s {
		items[i] = strconv.Itoa(span.first)
		if span.last == span.first+1 {
			items[i] += "," + strconv.Itoa(span.last)
		} else if span.last > span.first {
			items[i] += "-" + strconv.Itoa(span.last)
		}
	}
	return strings.Join(items, ",")
}

// reaching returns the position of the first span that ends at or after index.
func (s indexes) reaching(index int) int {
	i, _ := slices.BinarySearchFunc(s, index, func(span span, index int) int { return cmp.Compare(span.last, index) })
	return i
}

func (s *indexes) add(index int) { s.addSpan(span{index, index}) }

func (s *indexes) addSpan(added span) {
	from := s.reaching(added.first - 1)
	to := from
	for ; to < len(*s) && (*s)[to].first <= added.last+1; to++ {
		added = span{min(added.first, (*s)[to].first), max(added.last, (*s)[to].last)}
	}
	*s = slices.Replace(*s, from, to, added)
}

func (s indexes) has(index int) bool { return s.nextOutside(index) != index }

// nextOutside returns the lowest index from this one on that is not in the set.
func (s indexes) nextOutside(index int) int {
	if i := s.reaching(index); i < len(s) && s[i].first <= index {
		return s[i].last + 1
	}
	return index
}

func (s indexes) count() int {
	n := 0
	for _, span := range s {
		n += span.last - span.first + 1
	}
	return n
}

// overlap counts the indexes that are in both sets.
func (s indexes) overlap(other indexes) int {
	n := 0
	for _, theirs := range other {
		for i := s.reaching(theirs.first); i < len(s) && s[i].first <= theirs.last; i++ {
			n += min(s[i].last, theirs.last) - max(s[i].first, theirs.first) + 1
		}
	}
	return n
}
