#!/usr/bin/env bash
# Runs the MPI examples on one node, on two, and on a node for each rank.
# Usage: mpi_test.sh MPIRUN BUILD_FOLDER os|simulated|cuda
set -euo pipefail
mpirun=$1 build=$2 memory=$3

launcher=()
if [[ $memory == simulated ]]; then
    # For the ranks alone: mpirun puts its own folders first, and those may hold a real driver.
    launcher=(env "LD_LIBRARY_PATH=$build/lib/simulated/installed${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")
    memory=cuda
elif [[ $memory == cuda ]] && ! "$build/bin/cistern" info | grep '^cuda:0' >/dev/null; then
    echo "no NVIDIA GPU here"
    exit 77
fi

# shellcheck source=test/sharing/open_mpi.sh
source "$(dirname "$0")/open_mpi.sh"

# Ranks, ranks to a node, and which paths that must take.
expect() {
    local program output
    for program in all_reduce halo_exchange; do
        output=$("$mpirun" -n "$1" "${launcher[@]}" "$build/bin/mpi_$program" "$memory" "$2")
        echo "$program, $1 ranks, $2 to a node: $output"
        [[ $output =~ ^the\ same\ as\ MPI_Allreduce\;\ $3\ buffers\ mapped,\ $4\ staged$ ]]
    done
}

some='[1-9][0-9]*'
expect 2 2 "$some" 0
expect 2 1 0 "$some"
expect 4 4 "$some" 0
expect 4 2 "$some" "$some"
expect 4 3 "$some" "$some"
