# shellcheck shell=bash
# Sourced by the scripts beside it. It leaves the shell in the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# What comes from conda-forge, PyPI and crates.io is kept between runs.
export CLMUX_TEST_TOOLS=${CLMUX_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/clmux-test-tools}

step() { printf '\n== %s\n' "$*"; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Installs those of the Debian packages on stdin that are missing.
install_packages() {
    local package missing=()
    while read -r package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done < <(sed '/^#/d; /^slow:/d' | grep -o '[^ ]\+')
    if [ ${#missing[@]} -gt 0 ]; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
}

# tool NAME COMMAND...: runs the command, which fills $CLMUX_TEST_TOOLS/NAME, unless it has succeeded before.
tool() {
    local folder=$CLMUX_TEST_TOOLS/$1
    shift
    if [ ! -e "$folder/.complete" ]; then
        mkdir -p "$CLMUX_TEST_TOOLS"
        rm -rf "$folder"
        "$@"
        touch "$folder/.complete"
    fi
}

# conda_tool NAME PACKAGE...
conda_tool() {
    command -v micromamba >/dev/null || fail "this check needs micromamba, to install from conda-forge"
    tool "$1" micromamba create -y -q -p "$CLMUX_TEST_TOOLS/$1" -c conda-forge "${@:2}"
}

# Sets $scratch to a new folder, which goes when the script ends.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# expect TEXT COMMAND...: the command succeeds, and prints the text on stdout or stderr.
expect() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2} failed: $output"
    grep -qF -- "$1" <<<"$output" || fail "${*:2} did not print \"$1\": $output"
}

export root target
