#!/usr/bin/env bash
# Pairs hosts on a simulated LAN with default settings: by the bare code over mDNS, and by address
# where UDP is blocked. The hosts are network namespaces with no route out.
#
#   netsim/lan.sh target/debug/pairtask
set -euo pipefail
PATH=$PATH:/usr/sbin

if [ "${1:-}" != --inside ]; then
    # With a PID namespace of its own, every node ends when this script does.
    exec unshare --user --map-root-user --net --mount --pid --fork --kill-child --mount-proc \
        "$0" --inside "$(realpath "${1:?the pairtask binary}")"
fi
pairtask=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mount -t tmpfs none /run

ip link add lan type bridge mcast_snooping 0
ip link set lan up
number=0
for host in ana bob eve; do
    mkdir "$scratch/$host"
    ip netns add $host
    ip link add "to-$host" type veth peer name eth0 netns $host
    ip link set "to-$host" master lan up
    ip -n $host address add "10.77.0.$((number += 1))/24" dev eth0
    ip -n $host link set eth0 up
    ip -n $host link set lo up
done

on() { # HOST ARGUMENT...
    ip netns exec "$1" env -i HOME="$scratch/$1" PAIRTASK_NAME="$1" "$pairtask" --json "${@:2}"
}

passed=0
expect() { # WHAT JQ-CONDITION JSON
    jq -e "$2" <<<"$3" >/dev/null || { echo "FAILED: $1: $3" >&2; exit 1; }
    echo "ok: $1"
    passed=$((passed + 1))
}

on ana up >/dev/null
expect "no port is open before pairing" 'length == 0' "$(ip netns exec ana ss -Htuln | jq -R . | jq -s .)"

invited=$(on ana pair --no-wait)
code=$(jq -r .code <<<"$invited")
expect "the invitation has the LAN address" '.announced and (.invitation | contains("@10.77.0.1:"))' "$invited"
expect "a code that nobody offers is not found" '.error.message | contains("nobody on this network")' \
    "$(on bob pair "${code%-*}-1")"
expect "the bare code pairs, over QUIC" '.paired.name == "ana" and (.paired.path | startswith("quic"))' \
    "$(on bob pair "$code")"
expect "a used code says so on the LAN too" '.error.message | contains("already been used")' "$(on eve pair "$code")"

ip netns exec eve nft -f - <<'RULES'
table inet firewall {
    chain out { type filter hook output priority 0; meta l4proto udp counter drop; }
}
RULES
invitation=$(on ana pair --no-wait | jq -r .invitation)
expect "with UDP blocked, the invitation pairs over TCP" '.paired.path | startswith("tcp")' \
    "$(on eve pair "$invitation")"
expect "the firewall did drop UDP" '[.. | .packets? // empty] | add > 0' "$(ip netns exec eve nft -j list ruleset)"

on eve down >/dev/null
on ana send operator@eve "while you were out" >/dev/null
expect "mail flows over TCP after a restart" '.messages[0].origin == "remote"' "$(on eve inbox --wait 30)"

echo "$passed passed, 0 failed"
