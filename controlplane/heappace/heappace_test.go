package heappace

import "testing"

func TestOnlyALargeHeapWithRoomIsCollectedLessOften(t *testing.T) {
	for _, test := range []struct {
		liveMiB, roomMiB int64
		want             int
	}{{0, 512, 100}, {20, 64000, 100}, {132, 64000, 150}, {132, 512, 100}, {600, 64000, 250}, {600, 7200, 200}, {600, 1000, 100}} {
		if got := percent(test.liveMiB<<20, test.roomMiB<<20); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
