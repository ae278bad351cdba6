#!/usr/bin/env bash
# A CI step that fails unless a trusted workspace approved exactly this change.
#
#   TRUSTED_REVIEWERS=12D3Koo...,12D3Koo... merge-gate.sh origin/main HEAD
#
# The author publishes the verdict beside the branch:
#
#   pairtask review export ID --notes && git push origin refs/notes/pairtask
#
# Keep this script and TRUSTED_REVIEWERS where the change under test cannot edit them. Pass the
# branch's own head, not the merge commit that some CI services check out, and clone deep enough
# to have the merge base. On GitHub Actions: `fetch-depth: 0` and `github.event.pull_request.head.sha`.
set -euo pipefail

base=${1:?the branch to merge into}
head=${2:?the commit to merge}

# Without notes there is no verdict, which `verify` then says.
git fetch --quiet origin '+refs/notes/pairtask*:refs/notes/pairtask*'
"${PAIRTASK:-pairtask}" verify "$base..$head" --trust "${TRUSTED_REVIEWERS:?the keys that may approve}"
