#!/usr/bin/env bash
# The example plugins build outside the checkout against the installed package, and pass its check.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
skip_without readelf

cd "$scratch"
"$CMAKE" --install "$BUILD" --prefix "$scratch/prefix" >/dev/null
cp -R "$SOURCE/examples/plugin" source
"$CMAKE" -S source -B build -DCMAKE_PREFIX_PATH="$scratch/prefix" \
    -DCMAKE_C_FLAGS="-Wall -Wextra -pedantic -Werror" -DCMAKE_MODULE_LINKER_FLAGS=-Wl,--no-undefined
"$CMAKE" --build build

for name in bump guarded quota; do
    needed_libraries "build/libcistern_$name.so" | matching cistern | expect_none "$name needs"
done

prefix/bin/cistern check guarded && fail "the plugin was found off the path"
export CISTERN_PLUGIN_PATH=$scratch/build
for spec in guarded,guard=64K os,pool=bump quota,upstream=guarded,bytes=64M,pool=bump,chunk=4M; do
    echo "== $spec"
    prefix/bin/cistern check "$spec" --timeout 300 | tee report
    grep -q '^release_on_trim  *passed' report || fail "$spec was not seen to give memory back"
done
