#!/usr/bin/env bash
# The rules of layers.txt, and the shape of the tree. The argument is a file that lists libcistern's
# objects; it is empty in a unity build, whose objects do not tell their sources.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
product=(include providers pools src)
clients=(bindings examples benchmark)

breaches() {
    awk -f "$SOURCE/test/package/layers.awk" "$SOURCE/test/package/layers.txt" -
}

# Whatever is in quotes, and whatever in angle brackets is the project's or a vendor's. A name with
# no folder is in the file's own.
includes() {
    grep -rE '^\s*#\s*include' --include='*.[ch]' --include='*.[ch]pp' "$@" |
        sed -nE 's,^(([^:]*/)[^:/]*):[^"<]*"([^"/]*)".*,\1 includes \2\3,p
            s,^([^:]*):[^"<]*"([^"]*)".*,\1 includes \2,p
            s,^([^:]*):[^"<]*<((src/|providers/|pools/|test/|\.\./|cuda|hip/|level_zero/)[^>]*)>.*,\1 includes \2,p'
}

# A module is a header, its source, and any further source that is named after it.
cycles() {
    includes "${product[@]}" | while read -r file _ header; do
        module=${file%.*}
        module=${module/\/posix\///}
        module=${module/\/windows\///}
        [[ -e $module.hpp || $module == *_api || ! -e ${module%_*}.hpp ]] || module=${module%_*}
        echo "$module ${header%.*}"
    done | { tsort >/dev/null || true; } 2>&1
}

# Programs include the public headers by their paths, so those stay where they are.
crowded_folders() {
    find providers pools src bindings -type f -not -path '*/__pycache__/*' -printf '%h\n' | sort | uniq -c |
        awk '$1 > 25 { print $2, "has", $1, "files" }'
}

names_in_core() {
    grep -rnE '"(heap|direct|arena|jemalloc|os|file|fixed|numa|cuda|hip|level_zero|debug|ipc_[a-z_]+)"' \
        src/core --exclude=log.cpp --exclude=spec.cpp || true
}

check_sources() {
    includes "${product[@]}" "${clients[@]}" | breaches
    cycles
    crowded_folders
    names_in_core
}

# Anything may refer to src/library's assembly, and what is above the core to any public function.
links() {
    xargs nm --print-file-name --portability <"$1" |
        sed -E "s,^$BUILD/,,; s,/\./,/,; s,CMakeFiles/[^/]*/,,; s,[^/]*/__/,,; s,\.o:,," |
        awk '$3 == "U" { uses[$1, $2] } $3 ~ /^[BDRTVW]$/ && ($3 !~ /[VW]/ || $2 ~ /^_ZN7cistern/) { home[$2] = $1 }
            END {
                for (use in uses) {
                    split(use, part, SUBSEP)
                    is_public = part[2] ~ /^cistern_/ && part[1] ~ /^src\// && part[1] !~ /^src\/(core|platform)/
                    if (part[2] in home && !is_public && part[2] !~ /^_ZN7cistern8assembly/)
                        print part[1], "links", home[part[2]]
                }
            }'
}

expect_found() {
    grep -qF "$1" <<<"$found" || fail "it does not notice that $1"
}

cd "$SOURCE"
found=$(check_sources)
if [[ -s $1 ]]; then
    references=$(links "$1")
    grep -q '^src/core/pool/.* links src/core/base/' <<<"$references" || fail "no symbols were read"
    found+=$(breaches <<<"$references")
fi
[[ -z $found ]] || fail "$found"

# Each rule must be able to fail.
cp -r "${product[@]}" "${clients[@]}" "$scratch"
cd "$scratch"
plant() {
    echo "#include \"$2\"" >>"$1"
}
plant src/core/spec/spec.cpp pools/heap/heap.hpp
plant src/core/spec/spec.cpp providers/gpu/cuda/api.hpp
plant src/core/spec/text.cpp src/core/spec/spec.hpp
plant src/debug/guard.cpp src/trace/extension.hpp
plant src/library/entry_points.cpp pools/heap/heap.hpp
plant pools/heap/fast_path.hpp pools/heap/streams/lanes.hpp
echo 'auto name = "heap";' >>src/core/pool/pool.cpp
touch src/trace/{a..z}.hpp
found=$(check_sources && breaches <<<'src/core/base/log.cpp links src/core/pool/pool.cpp')
expect_found 'src/core/spec/spec.cpp includes pools/heap/heap.hpp'
expect_found 'src/core/spec/spec.cpp includes providers/gpu/cuda/api.hpp'
expect_found 'src/debug/guard.cpp includes src/trace/extension.hpp'
expect_found 'src/library/entry_points.cpp includes pools/heap/heap.hpp'
expect_found 'pools/heap/fast_path.hpp includes pools/heap/streams/lanes.hpp'
expect_found 'src/core/base/log.cpp links src/core/pool/pool.cpp'
expect_found 'tsort: src/core/spec/text'
expect_found 'src/core/pool/pool.cpp:'
expect_found 'src/trace has'
