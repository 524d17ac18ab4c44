#!/usr/bin/env bash
# A page of the guide holds for the installed package, on the simulated GPU.
# Usage: page_test.sh PAGE [TOOL]...
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
# shellcheck source=test/sharing/open_mpi.sh
source "$SOURCE/test/sharing/open_mpi.sh"
for tool in python3 pkg-config cc c++ "${@:2}"; do skip_without "$tool"; done

cd "$scratch"
"$CMAKE" --install "$BUILD" --prefix prefix >/dev/null
simulated=$BUILD/lib/simulated/installed
export PATH=$scratch/prefix/bin:$PATH PKG_CONFIG_PATH=$scratch/prefix/$LIBDIR/pkgconfig \
    LD_LIBRARY_PATH=$scratch/prefix/$LIBDIR:$simulated CMAKE_PREFIX_PATH=$scratch/prefix
cc "$SOURCE/test/guide/solver.c" "$simulated/libcuda.so.1" -o solver
python3 "$SOURCE/test/guide/follow.py" "$SOURCE/docs/guide/$1.md"
