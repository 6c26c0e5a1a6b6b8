#!/usr/bin/env bash
# Run a command with no network but loopback, and fail if it tries any other address: offline.sh COMMAND...
# It needs Linux, strace and iproute2. strace also sees native libraries and child processes, as an audit hook would not.
set -euo pipefail
calls=$(mktemp)
trap 'rm -f "$calls"' EXIT

# Some libraries keep quiet under CI, where a user's would not.
env -u CI -u GITHUB_ACTIONS unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' - \
    strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg -e signal=none -s 0 -o "$calls" "$@"

# A name server may be on loopback too, so any look-up counts.
if awk '/AF_INET/ && (/htons\(53\)/ || !/"(::ffff:)?127\.|"::1"/) {print; found = 1} END {exit !found}' "$calls" >&2; then
    echo "offline.sh: '$*' tried the network, in the calls above." >&2
    exit 1
fi
