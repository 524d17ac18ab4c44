# shellcheck shell=bash
# Fetching the runtimes, and the headers that their stand-ins need. The caller sets $build_folder.
: "${build_folder:=}"

# from_debian FOLDER SUITE PACKAGE...: unpacks the packages and all that they need, from that suite
# or else sid. Apt keeps its state in the folder, so nothing is installed.
from_debian() {
    local state=$1/apt suite=$2 mirror package
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)
    [[ -n $mirror ]] || { echo "apt has no Debian mirror here" >&2 && return 1; }
    mkdir -p "$state"/{parts,lists/partial,archives/partial} && touch "$state/status" || return
    printf "deb $mirror %s main\n" sid "$suite" | uniq >"$state/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list"
        -o "Dir::Etc::SourceParts=$state/parts" -o "Dir::Etc::PreferencesParts=$state/parts"
        -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status"
        -o "Dir::Cache=$state" -o APT::Sandbox::User=root)
    "${apt[@]}" --error-on=any update &&
        "${apt[@]}" install --yes --download-only --no-install-recommends --target-release "$suite" \
            "${@:3}" || return
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$1" && basename "$package" .deb >>"$1/packages" || return
    done
    rm -r "$state"
}

# Those that the stand-ins need, and none that would hide one of this system's C library.
kernel_headers() {
    local all=$1/debian/usr/include
    from_debian "$1/debian" sid linux-libc-dev libdrm-dev && mkdir "$1/linux" &&
        mv "$all"/{drm,libdrm} "$1" && mv "$all"/linux/{bits,kfd_ioctl}.h "$1/linux" && rm -r "$1/debian"
}

# Intel's SYCL runtime with UMF, and dpctl, as one prefix. The stand-in runs no kernels, so their
# compilers are left out.
sycl_wheels() {
    local wheel folder
    pip3 download --quiet --no-deps --only-binary :all: --dest "$1/wheels" umf==1.2.0 tcmlib==1.6.0 \
        intel-{sycl-rt,cmplr-lib-ur,cmplr-lib-rt}==2026.2.1 dpctl==0.22.1 numpy==2.4.6 || return
    for wheel in "$1"/wheels/*; do
        unzip -qo "$wheel" -x '*sycl-jit*' '*icx-lto*' '*sanitizer*' '*sycl-preview*' -d "$1/python" 2>/dev/null || return
    done
    for folder in "$1"/python/*.data/data; do
        cp -rl "$folder/." "$1" || return
    done
    rm -r "$1/wheels" "$1"/python/*.data
}

# fetch NAME COMMAND ARGUMENT...: the command gets its folder in the build first. The stamp says that it
# is whole.
fetch() {
    local folder
    folder=$(realpath --canonicalize-missing "$build_folder")/runtimes/$1
    [[ -e $folder/fetched ]] && return
    echo "Fetching the runtime $1"
    rm -rf "$folder" && mkdir -p "$(dirname "$folder")"
    apt-get update -qq || echo "$0: using the package lists already here" >&2
    if "$2" "$folder" "${@:3}"; then
        touch "$folder/fetched"
    else
        echo "$0: cannot fetch $1, so the tests that need it are skipped" >&2
    fi
}
