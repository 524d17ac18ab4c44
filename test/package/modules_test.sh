#!/usr/bin/env bash
# Shared libraries that use the C++ headers do not get in each other's way.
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
echo 'extern "C" bool a(), b(); int main() { return a() && b() ? 0 : 1; }' >main.cpp

# Unoptimised, so that every inline function is a symbol.
for flag in -fvisibility=hidden -Wl,-Bsymbolic; do
    for name in a b; do
        "$CXX" -std=c++17 -shared -fPIC "$flag" -DNAME=$name -I "$SOURCE/include" module.cpp \
            "$BUILD/lib/libcistern.a" -ldl -pthread -o lib$name.so
    done
    "$CXX" main.cpp -L. -la -lb -Wl,-rpath,"$scratch" -o main
    ./main || fail "with $flag, the static cores are mixed up"
done

nm --demangle --dynamic liba.so >symbols
grep -q 'cistern::Pool::allocate' symbols || fail "found no inline function"
matching -E 'cistern::.*::(stats|info|shape_of)\(' symbols |
    expect_none "these return a struct that may grow, and another module could replace them"
