#!/bin/bash
# usage: fetch-nvml-header.sh FILE
# nvml.h is NVIDIA's and may not be committed, so tests take it from NVIDIA's own wheel.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python3 -m pip download --quiet --no-deps --only-binary=:all: --dest "$work" nvidia-nvml-dev==13.2.51
python3 -m zipfile --extract "$work"/*.whl "$work"
cp "$work"/nvidia/*/include/nvml.h "$1"
