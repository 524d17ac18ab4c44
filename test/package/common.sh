# shellcheck shell=bash
# What the package tests share. CTest sets SOURCE, BUILD, CC, CXX, CMAKE and LIBDIR.
set -euo pipefail
unset CISTERN_DEFAULT CISTERN_PLUGIN_PATH DESTDIR

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# CTest reports this exit code as a skip.
skip_without() {
    command -v "$1" >/dev/null && return
    echo "$1 is not installed"
    exit 77
}

needed_libraries() {
    readelf -dW "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'
}

# Fails with the message if standard input has any line.
expect_none() {
    local lines
    lines=$(cat)
    [[ -z $lines ]] || fail "$1:"$'\n'"$lines"
}

# grep, where finding nothing is no failure.
matching() {
    grep "$@" || (($? == 1))
}

# A copy of the consumer project, outside the checkout. The arguments are the plugins to use.
copy_consumer() {
    cp -R "$SOURCE/test/package/consumer" "$scratch/consumer"
    {
        printf '#include <cistern/%s.h>\n' "$@"
        echo "#define EACH_VENDOR(X)$(printf ' X(%s)' "$@")"
    } >"$scratch/consumer/vendors.h"
    echo "set(vendors $*)" >"$scratch/consumer/vendors.cmake"
}

# Runs the four programs of consumer/CMakeLists.txt in $1; the shared libraries are in $2.
run_consumers() {
    "$1/shared"
    "$1/shared_linked_plugin"
    "$1/static_linked_plugin"
    CISTERN_PLUGIN_PATH=$2 "$1/static"
    needed_libraries "$1/shared" | grep '^libcistern\.so\.[0-9]' || fail "no soname is recorded"
    for program in static static_linked_plugin; do
        needed_libraries "$1/$program" | matching cistern | expect_none "$program needs"
    done
}
