#!/bin/bash
# usage: debian-fetch.sh SUITE COMPONENT PACKAGE[,PACKAGE]... DIRECTORY
# Unpacks Debian packages without installing them or touching the system's apt state. A meta package is followed to its
# first dependency. DEBIAN_ARCH names another architecture. The mirror is the system's own, or DEBIAN_MIRROR. With one
# argument, --mirror, it prints that.
set -euo pipefail

system_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' \
		"Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | grep '/debian/$' | sed -n 1p
}
mirror=${DEBIAN_MIRROR:-$(system_mirror 2>/dev/null || true)}
if [[ -z $mirror ]]; then
	echo "$0: this system's apt sources name no Debian mirror; set DEBIAN_MIRROR" >&2
	exit 3
fi
if [[ $1 == --mirror ]]; then
	echo "$mirror"
	exit
fi

suite=$1 component=$2 packages=$3 target=$4
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,cache/archives}/partial
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite $component" >"$state/sources.list"
private=(-o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Dir::State::Status=/dev/null
	-o Dir::State::Lists="$state/lists" -o Dir::Cache="$state/cache" -o APT::Sandbox::User="$(id -un)"
	-o APT::Update::Error-Mode=any -o Acquire::Retries=3)
[[ -z ${DEBIAN_ARCH-} ]] || private+=(-o APT::Architecture="$DEBIAN_ARCH" -o APT::Architectures="$DEBIAN_ARCH")
apt-get -qq "${private[@]}" update
for package in ${packages//,/ }; do
	if apt-cache "${private[@]}" show "$package" | grep 'meta-package' >/dev/null; then
		package=$(apt-cache "${private[@]}" depends "$package" | awk '/Depends:/ && !found++ { print $2 }')
	fi
	(cd "$state" && apt-get -qq "${private[@]}" download "$package")
done
rm -rf "$target"
mkdir -p "$target"
for file in "$state"/*.deb; do
	dpkg-deb --extract "$file" "$target"
done
