# shellcheck shell=bash
# What the scripts share. Source it.
set -euo pipefail

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
build_folder=$root/build
cmake_options=()
test_launcher=()
# For builds that are only tested: a target's sources are compiled as one, which is much quicker.
# shellcheck disable=SC2034
unity_build=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)

# Takes "-B FOLDER" and passes every other argument on to CMake.
parse_arguments() {
    while (($#)); do
        case $1 in
            -h | --help)
                echo "Usage: $0 [-B BUILD_FOLDER] [CMAKE_OPTION]..."
                exit 0
                ;;
            -B)
                build_folder=${2:?-B needs a folder}
                shift
                ;;
            -B*) build_folder=${1#-B} ;;
            *) cmake_options+=("$1") ;;
        esac
        shift
    done
}

# A need is a command, a file, or a header in angle brackets.
is_present() {
    case $1 in
        '<'*) echo "#include $1" | "${CXX:-c++}" -x c++ -E - >/dev/null 2>&1 ;;
        /*) [[ -e $1 ]] ;;
        *) command -v "$1" >/dev/null ;;
    esac
}

# Each argument is NEED=PACKAGE. It installs the packages whose needs are not met.
install_missing() {
    local pair packages=() as_root=()
    for pair in "$@"; do
        is_present "${pair%=*}" || packages+=("${pair##*=}")
    done
    ((${#packages[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
        echo "$0: cannot install packages here; install these (Debian's names): ${packages[*]}" >&2
        exit 1
    fi
    echo "Installing ${packages[*]}"
    "${as_root[@]}" apt-get update -qq || echo "$0: using the package lists already here" >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

# from_conda_forge FOLDER PACKAGE...: installs the packages in the folder, unless that is done.
from_conda_forge() {
    local tool
    [[ -d $1/conda-meta ]] && return
    for tool in micromamba mamba conda; do
        is_present $tool || continue
        $tool create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
        return
    done
    echo "$0: install micromamba, which fetches ${*:2}" >&2
    return 1
}

# from_pypi FOLDER PACKAGE...: those alone, with nothing that they depend on.
from_pypi() {
    pip3 install --quiet --no-deps --only-binary :all: --target "$1" "${@:2}"
}

install_build_tools() {
    install_missing "${CXX:-c++}=g++" cmake=cmake make=make
}

# The cistern command needs this, whatever it is compiled for.
install_json() {
    install_missing '<nlohmann/json.hpp>=nlohmann-json3-dev'
}

# It gives call sites their names.
install_libdw() {
    install_missing '<elfutils/libdwfl.h>=libdw-dev'
}

# Into the given folder, unless python3 has it: Debian's package serves only Debian's Python.
provide_matplotlib() {
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$1
    python3 -c 'import matplotlib' 2>/dev/null && return
    install_missing pip3=python3-pip
    pip3 install --quiet --only-binary :all: --target "$1" matplotlib==3.10.3
}

install_test_tools() {
    install_build_tools
    install_json
    install_libdw
    install_missing '<gtest/gtest.h>=libgtest-dev' '<gmock/gmock.h>=libgmock-dev' \
        git=git pkg-config=pkg-config readelf=binutils
}

configure() {
    cmake -S "$root" -B "$build_folder" "$@" "${cmake_options[@]}"
}

build() {
    cmake --build "$build_folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@"
}

# Without GoogleTest a plain build leaves most tests out, which must not pass for success here.
configure_with_tests() {
    configure -DBUILD_TESTING=ON -DCMAKE_REQUIRE_FIND_PACKAGE_GTest=ON "$@"
}

# Under a memory checker, host pools would otherwise have guards, and their fast paths go untested.
run_tests() {
    CISTERN_DEBUG=off "${test_launcher[@]}" ctest --test-dir "$build_folder" --output-on-failure --no-tests=error \
        --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}" "$@"
}
