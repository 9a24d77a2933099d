//go:build !amd64 && !s390x

package launch

var legacyPathCalls []pathCall
