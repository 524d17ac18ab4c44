#!/usr/bin/env bash
# Each planted fault is named by its function, file and line, in the log and in the report.
# Usage: sites_test.sh BUILD_FOLDER COMPILER PROGRAM [FLAG]...
# A comment in the program, "planted: WORDS", marks a line that the log must name after those words.
set -euo pipefail
build=$1 compiler=$2 program=$3
name=$(basename "$program")
scratch=$(mktemp -d "${TMPDIR:-/tmp}/a, b #%.fXXXXXX")
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

for flags in -O0 '-O2 -Wl,--build-id=none'; do
    # shellcheck disable=SC2086
    "$compiler" -g $flags "$program" "${@:4}" "-L$build/lib" "-Wl,-rpath,$build/lib" -lcistern -o program
    status=0
    rm -f trace.csv
    "$build/bin/cistern" run --debug --trace trace.csv ./program >output 2>log || status=$?
    cat log
    [[ $status == 23 && $(<output) == *finished ]]
    "$build/bin/cistern" report trace.csv
    count=0
    while IFS=: read -r line words; do
        place="($name:$line)"
        grep -F "${words##*planted: } $place" log >/dev/null
        [[ $words != *from* ]] || grep -F "${words##*from } $place" trace.html >/dev/null
        count=$((count + 1))
    done < <(grep -n 'planted: ' "$program")
    ((count > 0))
done

# Another build's lines would be wrong.
"$compiler" -g -O1 -Wl,--build-id=none "$program" "${@:4}" "-L$build/lib" -lcistern -o program
"$build/bin/cistern" report trace.csv
grep -E 'program\+0x[0-9a-f]+ \(its file has changed' trace.html >/dev/null
[[ $(<trace.html) != *"$name"* ]]
