#!/bin/bash
# usage: released-package.sh COMMIT DIRECTORY
# Builds the binary, .deb and .rpm of an earlier commit, with that commit's own scripts.
. packaging/common.sh

if ! git cat-file -e "$1^{commit}" 2>/dev/null; then
	echo "$0: cannot run: this checkout lacks commit $1; fetch the history with 'git fetch --unshallow'" >&2
	exit 1
fi
# The releases share their built dependencies. With the commit's own times, cargo would take the sources for built too.
git archive "$1" | tar --extract --touch --directory "$work"
export CARGO_TARGET_DIR=$target/released
mkdir -p "$CARGO_TARGET_DIR"
ln -sfn "$zig" "$CARGO_TARGET_DIR/zig"
(
	cd "$work"
	packaging/portable-binary.sh
	packaging/deb/build.sh
	packaging/rpm/build.sh
)
install -D -t "$2" "$CARGO_TARGET_DIR/${binary#"$target"/}"
install -m 644 "$work"/dist/*.rpm "$2/$name.rpm"
install -m 644 "$work"/dist/*.deb "$2/$name.deb"
