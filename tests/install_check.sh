#!/usr/bin/env bash
# Installs cctop as users do, outside the checkout, and trains with it in an empty environment.
#
#     install_check.sh WHEEL CLIENT_WHEEL GIT_URL
#
# PYTHONS names the interpreters, as uv takes them. The default is the oldest and the newest that cctop claims.
set -euo pipefail
wheel=$(realpath "$1") client_wheel=$(realpath "$2") git_url=$3
tests=$(cd "$(dirname "$0")" && pwd)
uv=$(command -v uv)
# A user has no torch on PATH.
PATH=${PATH//"${VIRTUAL_ENV:-none}/bin:"/}
unset VIRTUAL_ENV

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mapfile -t hub < <(env | grep '^HF_\|^SSL_CERT' || true)
bare() { env -i HOME="$PWD" "${hub[@]}" "$@"; }

in_new_folder() {
  cd "$(mktemp -d "$scratch/XXXXXX")"
  cp "$tests/../demo/tickets.csv" "$tests/installed_package.py" .
}

in_new_folder
UV_TOOL_DIR=tools UV_TOOL_BIN_DIR=bin "$uv" tool install "$wheel"
bare bin/cctop train tickets.csv --label-column label -o model
echo "the command trained"

for python in ${PYTHONS:-3.10 3.14}; do
  for source in "$wheel" "$git_url"; do
    in_new_folder
    "$uv" venv --quiet --python "$python" full
    "$uv" venv --quiet --python "$python" client
    "$uv" pip install --quiet --python full "cctop[sklearn] @ $source"
    "$uv" pip install --quiet --python client "$client_wheel"
    bare full/bin/python installed_package.py client/bin/python
    echo "the package trained on $(full/bin/python --version), from $source"
  done
done
