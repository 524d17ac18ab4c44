#!/usr/bin/env bash
# The nine traces through sycl::malloc_device, under cistern run: what the pool holds, and how many
# allocations the driver makes. Level Zero's own validation layer counts those.
# Usage: traces.sh BUILD_FOLDER [TRACE]...  Those that are named, or "all", are played without it too.
set -euo pipefail
build=$1
shift
here=$(dirname "$(readlink -f "$0")")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

"$here/../run_on" "$build" max1100 cistern --version

driver_allocations() {
    STAND_IN_GIB=48 ZE_ENABLE_VALIDATION_LAYER=1 ZEL_ENABLE_BASIC_LEAK_CHECKER=1 \
        "$here/../run_on" "$build" max1100 "$@" "$build/bin/unchanged_sycl" "$scratch/trace" 2>&1 |
        grep -oP 'zeMemAllocDevice = \K\d+'
}

for file in "$here"/../../../benchmark/traces/*.csv.xz; do
    name=$(basename "$file" .csv.xz)
    xz --decompress --stdout "$file" >"$scratch/trace"
    ours=$(driver_allocations cistern run --trace "$scratch/$name.csv" --)
    ratio=$(awk -F, '$3 == "allocate" { live += $5 } $3 == "free" { live -= $5 }
        live > peak { peak = live } $9 + 0 > held { held = $9 } END { printf "%.3f", held / peak }' "$scratch/$name.csv")
    echo "$name: held $ratio, in $ours driver allocations"
    ((${ratio/./} <= 1250))
    [[ " $* " == *" $name "* || $* == all ]] || continue
    theirs=$(driver_allocations)
    echo "$name: $theirs without Cistern"
    ((ours * 50 <= theirs))
done
