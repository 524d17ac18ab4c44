#!/usr/bin/env bash
# What the DLLs and the command export and need. The arguments are the plugins' names.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"

exports_of() {
    "$OBJDUMP" -p "$1" | sed -nE '/Ordinal\/Name Pointer/,/^$/s/^\s+\[.*\s//p' | sort
}

# The compiler's reading of the headers, as against the build's.
declared=$(
    for header in "$SOURCE"/include/cistern/{,plugin/}*.h; do echo "#include \"$header\""; done |
        "$CC" -x c -I"$SOURCE/include" -fsyntax-only -aux-info /dev/stdout - |
        sed -nE 's/^.*\*\/ extern [^(]*[ *](cistern_[a-z0-9_]+) \(.*/\1/p' |
        matching -vE '^cistern_(plugin_(cuda|hip|level_zero|numa|jemalloc)|umf_pool_ops)$' | sort
)
[[ $declared == *cistern_alloc* ]] || fail "found no function in the headers"
diff <(echo "$declared") <(exports_of "$BUILD/bin/libcistern.dll") ||
    fail "libcistern.dll does not export what the headers declare"

for name in "$@"; do
    [[ $(exports_of "$BUILD/bin/libcistern_$name.dll") == "cistern_plugin_$name" ]] ||
        fail "libcistern_$name.dll does not export just its entry"
done

for file in "$BUILD"/bin/libcistern*.dll "$BUILD/bin/cistern.exe"; do
    allowed='kernel32|ntdll|bcrypt|msvcrt|api-ms-win-crt-.*'
    [[ $file == *.exe ]] && allowed+='|libcistern'
    "$OBJDUMP" -p "$file" | sed -n 's/^\s*DLL Name: //p' | matching -viE "^($allowed)\.dll$" |
        expect_none "${file##*/} needs"
done
echo "$(wc -l <<<"$declared") functions checked"
