// Package abi mirrors the structures and constants that libibverbs, libmlx5 and
// librdmacm exchange with Linux, from the headers in <rdma/>. That is the kernel's
// application binary interface (ABI). The package has no behaviour.
//
// Structures are host-endian and spell out their padding, so encoding/binary
// reads and writes them as they are.
//
// A test compiles each layout against the real headers. It finds a structure's
// C name in a comment that says "is struct NAME", a field's by turning its name
// to snake case or from its `c` tag, and a constant's in the comment that ends
// its line.
//
// Start with IoctlHeader, which begins every command of libibverbs.
package abi
