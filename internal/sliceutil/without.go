// Package sliceutil holds what package slices lacks.
package sliceutil

import "slices"

// Without removes the first item from list, if it is there, and returns the rest in order.
func Without[T comparable](list []T, item T) []T {
	i := slices.Index(list, item)
	if i < 0 {
		return list
	}
	return slices.Delete(list, i, i+1)
}
