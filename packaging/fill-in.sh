#!/bin/bash
# usage: fill-in.sh FILE [PREFIX]
# Prints the file as it is installed: under that prefix, and with what follows from the list of maps.
set -euo pipefail
mapfile -t maps < <(packaging/map-names.sh)
sed -e "s|@MAPS@|${maps[*]}|" -e "s|@STORED_MAPS@|$((4 * ${#maps[@]}))|" \
	-e "s#/usr/\(bin\|libexec\)/gpu-#${2:-/usr}/\1/gpu-#g" "$1"
