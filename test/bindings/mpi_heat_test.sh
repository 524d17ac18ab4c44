#!/usr/bin/env bash
# Each heat solver, on three ranks and restarted from the other's checkpoint, gives what one rank does on
# the host. A runtime is one of test/runtimes/run_on's.
# Usage: mpi_heat_test.sh MPIRUN BUILD_FOLDER SPEC [RUNTIME]
set -euo pipefail
mpirun=$1 build=$2 spec=$3
# shellcheck source=test/sharing/open_mpi.sh
source "$(dirname "$0")/../sharing/open_mpi.sh"
export OMP_NUM_THREADS=1

# start PROGRAM: sets $command.
start() {
    command=("$build/bin/$1")
    [[ -z $runtime ]] || command=("$(dirname "$0")/../runtimes/run_on" "$build" "$runtime" "$1")
}
runtime=${4:-}
start cistern
if [[ -n $runtime ]]; then
    "${command[@]}" --version
elif [[ $spec == cuda:0 ]] && ! "${command[@]}" info | grep '^  cuda:0' >/dev/null; then
    echo "no NVIDIA GPU here"
    exit 77
fi

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
programs=(mpi_heat)
[[ ! -e $build/bin/mpi_heat_fortran ]] || programs+=(mpi_heat_fortran)

# The heat has crossed both boundaries between ranks by the first checkpoint.
expected="mean temperature 17.7763337298 "
[[ $("$mpirun" -n 1 "$build/bin/mpi_heat" os 10 30) == "$expected"* ]]
last=0
for program in "${programs[@]}" mpi_heat; do
    start "$program"
    steps=$((30 / (${#programs[@]} + 1)))
    last=$((last + steps))
    output=$("$mpirun" -n 3 "${command[@]}" "$spec" 10 "$last" "$scratch/plate")
    echo "$program: $output"
    [[ $output == *" after $steps steps"* ]]
done
[[ $output == "$expected"* ]]
