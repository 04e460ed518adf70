#!/bin/bash
# usage: run.sh [SUITE]...
# `make test-system`: the packages, the chart, the image, and guests with real systemd, many CPUs and arm64.
set -uo pipefail
suites=("$@")
((${#suites[@]})) || suites=(packages dnf chart container many-cpus systemd arm64)
results=$(mktemp) target=${CARGO_TARGET_DIR:-target}
# This runs under sudo, and `make clean` does not.
trap 'rm -f "$results"; chown -R --reference="$target" "$target/system"' EXIT

for suite in "${suites[@]}"; do
	echo "== $suite"
	unshare --mount --propagation private "tests/system/$suite.sh" || echo "FAILED - $suite could not run to its end"
done 2>&1 | tee "$results"

passed=$(grep -c '^ok - ' "$results") failed=$(grep -c '^FAILED - ' "$results")
echo "$passed passed, $failed failed"
((passed > 0 && failed == 0))
