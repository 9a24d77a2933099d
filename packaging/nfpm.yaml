# scripts/package runs nfpm on this, in a directory laid out like the archives.
name: rxed
arch: ${GOARCH}
version: ${VERSION}
section: devel
maintainer: ${MAINTAINER}
homepage: https://github.com/rxed/rxed
description: |-
  software RDMA card for unmodified libibverbs programs
  rxed is a ConnectX-like RoCEv2 card in userspace. Programs that use libibverbs,
  librdmacm, UCX, libfabric or MPI run on it with no hardware, root or kernel module.
depends: [ibverbs-providers]
suggests: [ibverbs-utils, rdmacm-utils, perftest]
contents:
  - { src: bin/rxed, dst: /usr/bin/rxed }
  - { src: lib/systemd/user/rxed.service, dst: /usr/lib/systemd/user/rxed.service }
  - { src: share/man/man1/*, dst: /usr/share/man/man1/ }
  - { src: share/doc/rxed/*, dst: /usr/share/doc/rxed/ }
  - { src: share/bash-completion/completions/rxed, dst: /usr/share/bash-completion/completions/rxed }
  - { src: share/zsh/site-functions/_rxed, dst: /usr/share/zsh/vendor-completions/_rxed }
  - { src: share/fish/vendor_completions.d/rxed.fish, dst: /usr/share/fish/vendor_completions.d/rxed.fish }
