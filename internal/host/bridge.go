package host

// Of returns the host behind an *rxe.Fabric, for rxetest and our own tests. Package
// rxe sets it, and so exports nothing for them.
var Of func(fabric any) *Host
