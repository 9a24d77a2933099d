# shellcheck shell=bash
# What the other scripts share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rxed

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_packages NAME... installs those that are missing.
need_packages() {
	local name have missing=()
	# A name may be one that another package provides, as linux-headers-generic is on Debian.
	have=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides} \n' | grep '^installed' | tr , ' ')
	for name; do
		[[ $have == *" $name "* ]] || missing+=("$name")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	as_root apt-get -qq update
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# need_go puts on PATH a Go that is new enough for go.mod. Go releases are
# modules, so the distribution's Go can fetch and verify one however old it is.
need_go() {
	local want have root
	want=go$(awk '$1 == "go" { print $2 }' go.mod)
	have=$(cd / && go env GOVERSION 2>/dev/null) || have=''
	if printf '%s\n' "$want" "$have" | sort --version-sort --check=quiet; then return; fi

	root=$cache/$want
	if [[ ! -d $root ]]; then
		[[ $have ]] || need_packages golang-go ca-certificates
		echo "Fetching $want into $root" >&2
		(
			mkdir -p "$root.new" && cd /
			module=golang.org/toolchain@v0.0.1-$want.linux-$(go env GOHOSTARCH)
			go mod download "$module"
			cp -rT --no-preserve=mode "$(go env GOMODCACHE)/$module" "$root.new"
			# A module holds neither executables nor nested go.mod files.
			chmod -R +x "$root.new"/{bin,pkg/tool}
			find "$root.new" -name _go.mod -execdir mv {} go.mod \;
			mv "$root.new" "$root"
		)
	fi
	PATH=$root/bin:$PATH
}

# go_test ARG... is go test for packages that make network namespaces. That takes
# sudo where an ordinary user may not have a user namespace, as on Ubuntu 24.04.
go_test() {
	local runner=''
	((EUID == 0)) || unshare --map-root-user --net true 2>/dev/null ||
		runner="sudo --preserve-env=CI env PATH='$PATH' GOMODCACHE='$(go env GOMODCACHE)' GOFLAGS=-buildvcs=false"
	# The black-box tests build rxed themselves, which Go's test cache cannot see.
	go test -count=1 -exec "$runner" "$@"
}
