#!/usr/bin/env bash
# Runs pairtask on simulated networks, and prints a table of what it measured.
#
#   netsim/run.sh [FILTER]...
#
# A filter picks the rows whose names contain it. NETSIM_PROFILE=dev uses the debug build, which
# compiles sooner and is too slow for the rows that measure load. PAIRTASK_LOG is passed on.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin

for program in ip ss nft conntrack nsenter faketime vde_switch wirefilter jq; do
    command -v $program >/dev/null || { echo "$program is missing: see netsim/README.md" >&2; exit 1; }
done

netsim=$("${CARGO:-cargo}" test --profile "${NETSIM_PROFILE:-release}" --test netsim --no-run \
    --message-format json-render-diagnostics | jq -r 'select(.target.name == "netsim") | .executable')

TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
ulimit -n "$(ulimit -Hn)"

# There is no route out, and whatever is left running ends with the shell, which stays as process 1
# to reap orphans. faketime names its shared memory by process ID, which each run gives out anew.
unshare --map-root-user --net --mount --pid --mount-proc --kill-child \
    bash -c 'mount -t tmpfs none /run && mount -t tmpfs none /dev/shm &&
        timeout --foreground 20m "$@"; exit' - "$netsim" "$@"
