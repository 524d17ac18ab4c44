#!/usr/bin/env bash
# Real programs print the same under the preload as without it.
# Usage: programs_test.sh LIBCISTERN_MALLOC SOURCE_FOLDER CXX
set -euo pipefail
preload=$1 source=$2 compiler=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export LC_ALL=C GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@invalid} \
    GIT_{AUTHOR,COMMITTER}_DATE='2000-01-01T00:00:00Z'

sort_lines() {
    seq 300000 | rev | sort --parallel=2 | cksum
}

pack_a_repository() {
    rm -rf repository
    git init -q -b main repository
    cp -R "$source/src" "$source/pools" repository
    git -C repository add .
    git -C repository commit -qm first
    git -C repository -c pack.threads=2 gc -q --aggressive
    git -C repository fsck
    git -C repository log -p | cksum
}

compile() {
    "$compiler" -std=c++20 -O2 -I"$source" -I"$source/include" -S -o - "$source/pools/heap/streams/lanes.cpp" | cksum
}

test_python() {
    "$python" -m test test_fork1 test_thread test_threading_local test_dict test_zlib 2>&1 |
        grep -E '^(All [0-9]+ tests|Total tests|Tests result|Result|libcistern)'
}

programs=(sort_lines pack_a_repository compile)
for python in /usr/bin/python3 python3 ''; do
    [[ -n $python ]] && "$python" -c 'import test.test_fork1' 2>/dev/null && break
done
[[ -z $python ]] || programs+=(test_python)

for program in "${programs[@]}"; do
    expected=$($program 2>&1)
    for threshold in 0 4KiB; do
        found=$(LD_PRELOAD=$preload CISTERN_MALLOC=os CISTERN_MALLOC_THRESHOLD=$threshold \
            PYTHONMALLOC=malloc $program 2>&1)
        echo "$program, from $threshold: $found"
        [[ $found == "$expected" ]] || { echo "expected: $expected" && exit 1; }
    done
done
# A jemalloc that is loaded at the start registers its fork handlers while it is half set up.
if [[ $(/sbin/ldconfig -p) == *libjemalloc.so.2* ]]; then
    found=$(LD_PRELOAD="$preload libjemalloc.so.2" CISTERN_MALLOC=os,pool=jemalloc sort_lines 2>&1)
    [[ $found == "$(sort_lines)" ]]
fi
[[ -n $python ]] || { echo "Python's own tests are not installed" && exit 77; }
