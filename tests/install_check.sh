#!/usr/bin/env bash
# Installs each argument with `uv tool install`, and trains with it outside the checkout in an empty environment.
set -euo pipefail
tickets=$(cd "$(dirname "$0")/.." && pwd)/demo/tickets.csv
uv=$(command -v uv)
# A user has no torch on PATH.
PATH=${PATH//"${VIRTUAL_ENV:-none}/bin:"/}
unset VIRTUAL_ENV

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for source in "$@"; do
  work=$(mktemp -d "$scratch/XXXXXX")
  UV_TOOL_DIR=$work/tools UV_TOOL_BIN_DIR=$work/bin "$uv" tool install "$source"
  cp "$tickets" "$work"
  (
    cd "$work"
    cctop() { env -i HOME="$work" bin/cctop "$@"; }
    cctop sample-pairs tickets.csv --label-column label -n 300 -o pairs.csv
    cctop train tickets.csv --pairs pairs.csv -o model
    cctop topics list model --examples 1
  )
  echo "installed and trained: $source"
done
