#!/usr/bin/env bash
# Modules that use the C++ headers do not get in each other's way.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
cd "$scratch"

cat >module.cpp <<'END'
#include <cistern/cistern.hpp>
#include <vector>

extern "C" [[gnu::visibility("default")]] bool NAME() {
    const cistern::Pool pool{"os"};
    {
        cistern::MemoryResource resource{pool};
        const std::pmr::vector<int> values(100, &resource);
        const cistern::Array<int, 1> array{pool, 100};
        if (cistern_pool_of(values.data()) != pool.get() || !array.has_host_view()) return false;
    }
    return pool.stats().live_blocks == 0;
}
END
echo 'extern "C" bool a(), b(), c(); int main() { return a() && b() && c() ? 0 : 1; }' >main.cpp

# Unoptimised, so that every inline function is a symbol.
compile=("$CXX" -std=c++17 -fPIC -I "$SOURCE/include" module.cpp)
static=(-DCISTERN_STATIC "$BUILD/lib/libcistern.a" -ldl -pthread)
"${compile[@]}" -shared -DNAME=c -L"$BUILD/lib" -lcistern -Wl,-rpath,"$BUILD/lib" -o libc_shared.so
"${compile[@]}" -shared -DNAME=b "${static[@]}" -o libb_static.so
"${compile[@]}" main.cpp -DNAME=a "${static[@]}" -L. -lb_static -lc_shared -Wl,-rpath,"$scratch" -o main
./main || fail "the three cores are mixed up"

nm --demangle --dynamic libc_shared.so >symbols
grep -q 'cistern::Pool::allocate' symbols || fail "found no inline function"
matching -E 'cistern::.*::(stats|info|shape_of)\(' symbols |
    expect_none "these return a struct that may grow, and another module could replace them"
