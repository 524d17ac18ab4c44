#!/usr/bin/env bash
# The installed package works after it has been moved: the command, CMake and pkg-config. The
# arguments are the libraries' names, the core's first.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
skip_without pkg-config

"$CMAKE" --install "$BUILD" --prefix "$scratch/first" >/dev/null
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
libraries=$prefix/$LIBDIR
plugins=("${@:2}")
vendors=("${plugins[@]#cistern_}")
copy_consumer "${vendors[@]}"
cd "$scratch"

matching -rIlF -e "$SOURCE/" -e "$BUILD/" -e "$scratch" "$prefix" | expect_none "absolute paths in"
find "$prefix" \( -name '*test*' -o -name '*simulated*' -o -name '*replay*' \) -printf '%P\n' |
    expect_none "internal files are installed"

echo "== the command"
version=$("$prefix/bin/cistern" --version)
ldd "$prefix/bin/cistern" | grep -F "$prefix/" || fail "the command does not use its own libcistern"
"$prefix/bin/cistern" replay "$SOURCE/examples/sample_trace.csv" --pool os

if [[ -e $BUILD/lib/libcistern_malloc.so ]]; then
    echo "== the preload"
    LD_PRELOAD=$libraries/libcistern_malloc.so sort /dev/null 2>&1 >/dev/null | expect_none "the preload says"
fi

if [[ -e $BUILD/lib/libcistern-run.so ]]; then
    echo "== cistern run"
    "$prefix/bin/cistern" run cat /proc/self/maps | grep -F "$libraries/libcistern-run.so" >/dev/null ||
        fail "the command does not preload its own library"
    ldd "$libraries/libcistern-run-hooks.so" | matching 'not found' | expect_none "the hooks lack"
fi

echo "== CMake"
"$CMAKE" -S consumer -B with_cmake -DCMAKE_PREFIX_PATH="$prefix" -DVERSION="${version#cistern }"
"$CMAKE" --build with_cmake
run_consumers with_cmake "$libraries"

echo "== components"
mkdir components
cat >components/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(components LANGUAGES C)
find_package(cistern REQUIRED COMPONENTS ${WANTED} OPTIONAL_COMPONENTS absent)
END
"$CMAKE" -S components -B with_components -DCMAKE_PREFIX_PATH="$prefix" "-DWANTED=cuda;hip_static"
if "$CMAKE" -B with_components -S components -DWANTED=cudda 2>refusal; then fail "a component is made up"; fi
grep -F 'no component "cudda"' refusal

if [[ -e $BUILD/lib/libcistern_fortran.a ]]; then
    echo "== Fortran"
    cp -R "$SOURCE/examples/heat" solver
    printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(solver LANGUAGES Fortran CXX)' \
        'find_package(cistern REQUIRED)' | cat - "$SOURCE/examples/heat/CMakeLists.txt" >solver/CMakeLists.txt
    "$CMAKE" -S solver -B with_fortran -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build with_fortran
    with_fortran/heat mirrored os 20 5
    read -ra flags <<<"$(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config --cflags --libs cistern_fortran)"
    "$("$CMAKE" -N -LA with_fortran | sed -n 's/^CMAKE_Fortran_COMPILER:[A-Z]*=//p')" \
        "$SOURCE/test/bindings/directives.f90" -o directives "${flags[@]}" -Wl,-rpath,"$libraries"
    ./directives
fi

if command -v mpicxx >/dev/null; then
    echo "== the MPI examples"
    "$CMAKE" -S "$SOURCE/examples/mpi" -B with_mpi -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build with_mpi --target mpi_all_reduce
    "$CMAKE" -S "$SOURCE/examples/mpi_heat" -B with_mpi_heat -DCMAKE_PREFIX_PATH="$prefix"
    "$CMAKE" --build with_mpi_heat
fi

echo "== pkg-config"
export PKG_CONFIG_PATH=$libraries/pkgconfig
[[ "cistern $(pkg-config --modversion cistern)" == "$version" ]] || fail "the versions differ"
mkdir with_pkg_config
# Arguments: the program, a macro, and what to ask pkg-config.
compile() {
    local flags
    read -ra flags <<<"$(pkg-config --cflags --libs "${@:3}")"
    "$CC" consumer/main.c -o "with_pkg_config/$1" "$2" "${flags[@]}" -Wl,-rpath,"$libraries"
}
compile shared -ULINKED_PLUGIN cistern
compile shared_linked_plugin -DLINKED_PLUGIN "${plugins[@]}"
# A linker takes an archive only where no shared library stands beside it.
mkdir hidden
mv "$libraries"/*.so hidden
compile static -ULINKED_PLUGIN --static cistern
compile static_linked_plugin -DLINKED_PLUGIN --static "${plugins[@]}"
mv hidden/* "$libraries"
run_consumers with_pkg_config "$libraries"

echo "== pkg-config, the archive by request"
read -ra flags <<<"$(pkg-config --static --cflags --libs cistern)"
"$CC" "$SOURCE/examples/first_pool.c" -o example \
    -Wl,-Bstatic -lcistern -Wl,-Bdynamic,--as-needed "${flags[@]}"
needed_libraries example | matching cistern | expect_none "the example needs"
CISTERN_DEFAULT=os ./example

echo "== the command, with no plugins"
rm "$libraries"/libcistern_*.so*
"$prefix/bin/cistern" info --verbose >listing
for vendor in "${vendors[@]}"; do
    [[ $vendor == jemalloc ]] && continue
    grep "^$vendor: unavailable: .*libcistern_$vendor\.so" listing ||
        fail "info does not say that the file of $vendor is missing"
done
grep '^numa: .*hwloc' listing || fail "info does not say what numa needs"
