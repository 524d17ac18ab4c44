#!/usr/bin/env bash
# A program prints the same alone and under cistern run, and its blocks are in the trace.
# Usage: traced.sh BUILD_FOLDER RUNTIME PROGRAM [ARGUMENT]...
# RUNTIME is one of test/runtimes/run_on's, or "simulated".
set -euo pipefail
cistern=$1/bin/cistern
launcher=("$(dirname "$0")/../runtimes/run_on" "$1" "$2")
[[ $2 != simulated ]] || launcher=()
shift 2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

alone=$("${launcher[@]}" "$@")
under_run=$("${launcher[@]}" "$cistern" run --options limit=50% --trace "$scratch/trace.csv" -- "$@")
echo "$under_run"
[[ -n $alone && $alone == "$under_run" ]] || { echo "Alone, it prints: $alone" && exit 1; }

# Each of the programs takes this size many times, and frees each.
for action in allocate free; do
    count=$(cat "$scratch"/trace*.csv | grep -c ",$action,0x[0-9a-f]*,3000000,")
    ((count >= 20)) || { echo "The trace has $count rows of $action" && exit 1; }
done
"$cistern" replay "$scratch/trace.csv" --pool os
