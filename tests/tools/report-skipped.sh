#!/bin/bash
# usage: report-skipped.sh COMMAND...
# Runs a command that runs cargo's tests, and ends by saying which of them did not run, and why.
set -uo pipefail
log=$(mktemp)
trap 'rm -f "$log"' EXIT

"$@" 2>&1 | tee "$log"
status=${PIPESTATUS[0]}

echo "== Skipped"
awk '
	$1 == "test" && $4 == "ignored," { name = $2; sub(/.* ignored, /, ""); ignored[name] = $0 }
	$1 == "test" && $3 == "..." && $4 !~ /^ignored/ { has_run[$2] }
	sub(/.*CANNOT RUN /, "") { print }
	END {
		for (name in ignored) if (!(name in has_run)) count[ignored[name]]++
		for (reason in count) printf "%d %s: %s\n", count[reason], count[reason] == 1 ? "test" : "tests", reason
	}' "$log" | sort -u | grep . || echo "none of cargo's tests"
exit "$status"
