#!/usr/bin/env bash
# What the built files link, export and run at load. The arguments are the libraries' names.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
skip_without readelf

vendor='^lib(cu[a-z]*|nv[a-zA-Z-]*|amd[a-z0-9_]*|hip[a-z]*|hsa[a-z0-9-]*|ze_[a-z_]*)\.so'
run_times='^(lib(c|m|dl|pthread|stdc\+\+|gcc_s|c\+\+|c\+\+abi|unwind)\.so|ld-linux|ld64)'

# A simulated driver may carry a vendor's soname, but it is found inside the build.
checked=0
while IFS= read -r -d '' file; do
    readelf -h "$file" >/dev/null 2>&1 || continue
    checked=$((checked + 1))
    for needed in $(needed_libraries "$file" | matching -E "$vendor"); do
        found=$(env -u LD_LIBRARY_PATH ldd "$file" | sed -n "s/^\t$needed => \(.*\) (0x.*/\1/p")
        [[ $found == "$BUILD"/* ]] || fail "$file links the vendor's $needed"
    done
done < <(find "$BUILD/bin" "$BUILD/lib" -type f ! -name '*.a' -print0)
((checked > $#)) || fail "found only $checked programs and libraries"

for name in "$@"; do
    shared=$BUILD/lib/lib$name.so
    static=$BUILD/lib/lib$name.a
    allowed=$run_times
    [[ $name == cistern_numa ]] && allowed+='|^libhwloc\.so'
    needed_libraries "$shared" | matching -vE "$allowed" | expect_none "lib$name needs"
    dynamic=$(readelf -dW "$shared")
    [[ $dynamic == *"soname: [lib$name.so"* ]] || fail "lib$name has no soname"
    [[ $dynamic == *NODELETE* ]] || fail "lib$name can be unloaded"

    # The symbols of type A are the names of versions.
    exports=$(nm -D --defined-only "$shared" | awk '$2 != "A" { print $3 }')
    [[ -n $exports ]] || fail "lib$name exports nothing"
    matching -v '^cistern_' <<<"$exports" | expect_none "lib$name exports"
    [[ $name == cistern || ${exports%%@*} == "cistern_plugin_${name#cistern_}" && $exports != *$'\n'* ]] ||
        fail "lib$name exports more than its entry:"$'\n'"$exports"

    readelf -sW "$static" | awk '$5 ~ /GLOBAL|WEAK|UNIQUE/ && $6 != "HIDDEN" && $7 != "UND" { print $8 }' |
        expect_none "a module that links lib$name.a would export"

    # The archive has the same code, without the start-up files that every shared object gets.
    # The one with a priority is the report at exit, which changes nothing.
    readelf -SW "$static" | matching -E '\.(init_array|fini_array|ctors|dtors)' |
        matching -vE '\.fini_array\.0*101 ' |
        expect_none "lib$name has static constructors or destructors"
    nm -uA "$static" | matching ' __cxa_atexit$' | expect_none "lib$name has static destructors"
done

# The command starts on a machine that has none of what the build found.
for file in "$BUILD/bin/cistern" "$BUILD"/lib/cistern-names; do
    needed_libraries "$file" | matching -vE "$run_times|^libcistern" | expect_none "$file needs"
done

if ! grep -qiE '^CMAKE_(INSTALL_RPATH:|SKIP_INSTALL_RPATH:.*=(on|yes|true|1))' "$BUILD/CMakeCache.txt"; then
    readelf -dW "$BUILD/bin/cistern" | matching -E 'R(UN)?PATH.*(\[:|::|:\])' |
        expect_none "the command looks for libraries in the working folder"
fi
echo "$checked programs and libraries checked"
