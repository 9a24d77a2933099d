package host

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rxed/rxed/internal/nic"
)

// ParseGIDHoles turns ranges of GID indexes, such as "0-3,6-7", into Config.GIDHoles.
func ParseGIDHoles(text string) (pairs []int, err error) {
	for span := range strings.SplitSeq(text, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, badFirst := strconv.Atoi(strings.TrimSpace(from))
		last, badLast := strconv.Atoi(strings.TrimSpace(to))
		switch {
		case badFirst != nil || badLast != nil || last < first:
			return nil, errors.New("it must be ranges of indexes, such as 0-3 or 2-3,6-7")
		case last >= nic.MaxGIDs:
			return nil, fmt.Errorf("the last index of the GID table is %d", nic.MaxGIDs-1)
		case first%2 != 0 || last%2 != 1:
			return nil, errors.New("an address fills two entries, so a range must start even and end odd")
		}
		for pair := first / 2; pair <= last/2; pair++ {
			pairs = append(pairs, pair)
		}
	}
	slices.Sort(pairs)
	return slices.Compact(pairs), nil
}
