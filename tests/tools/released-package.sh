#!/bin/bash
# usage: released-package.sh COMMIT FILE
# Builds the .deb of an earlier commit, with that commit's own scripts.
. packaging/common.sh

if ! git cat-file -e "$1^{commit}" 2>/dev/null; then
	echo "$0: cannot run: this checkout lacks commit $1; fetch the history with 'git fetch --unshallow'" >&2
	exit 1
fi
git archive "$1" | tar --extract --directory "$work"
mkdir "$work/target"
ln -s "$target/zig" "$work/target"
(
	cd "$work"
	unset CARGO_TARGET_DIR
	packaging/portable-binary.sh
	packaging/deb/build.sh
)
install -D -m 644 "$work"/dist/*.deb "$2"
