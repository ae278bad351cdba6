#!/usr/bin/env bash
# Tests pairtask with the real Claude Code, Codex and Gemini CLIs and the official MCP SDKs.
#
#   tests/clients/run.sh [FILTER] [TEST OPTION]...
#
# PAIRTASK_TEST_CLIENTS names a folder that already holds them (node_modules/, and a virtual
# environment in python/). Otherwise the pinned versions are installed under the target folder,
# which needs Node.js 26.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ -z "${PAIRTASK_TEST_CLIENTS:-}" ]; then
    pins=(tests/clients/package.json tests/clients/requirements.txt)
    PAIRTASK_TEST_CLIENTS=${CARGO_TARGET_DIR:-target}/clients
    if ! cat "${pins[@]}" | cmp -s - "$PAIRTASK_TEST_CLIENTS/installed"; then
        mkdir -p "$PAIRTASK_TEST_CLIENTS"
        cp "${pins[@]}" "$PAIRTASK_TEST_CLIENTS"
        (
            cd "$PAIRTASK_TEST_CLIENTS"
            npm install --engine-strict --ignore-scripts --no-audit --no-fund
            # The one install script that is needed: it links the binary for this platform.
            node node_modules/@anthropic-ai/claude-code/install.cjs
            python3 -m venv python
            python/bin/pip install --quiet --requirement requirements.txt
        )
        cat "${pins[@]}" >"$PAIRTASK_TEST_CLIENTS/installed"
    fi
fi
PAIRTASK_TEST_CLIENTS=$(realpath "$PAIRTASK_TEST_CLIENTS")
export PAIRTASK_TEST_CLIENTS

tests=$("${CARGO:-cargo}" test --test clients --no-run --message-format json-render-diagnostics |
    jq -r 'select(.target.name == "clients") | .executable')

TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

# The clients reach nothing but loopback, and whatever they leave running ends with the shell,
# which stays as process 1 to reap orphans.
unshare --map-root-user --net --pid --mount-proc --kill-child \
    bash -c 'ip link set lo up && "$@"; exit' - "$tests" "$@"
