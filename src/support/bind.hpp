#pragma once

namespace cistern::support {

template <auto method>
struct Bound;

template <typename Result, typename Pool, typename... Arguments,
          Result (Pool::*method)(Arguments...)>
struct Bound<method> {
    static Result call(void *pool, Arguments... arguments) {
        return (static_cast<Pool *>(pool)->*method)(arguments...);
    }
};

// op<&Pool::method> is a function for an ops table, which takes the pool as its first argument.
template <auto method>
inline constexpr auto op = &Bound<method>::call;

}  // namespace cistern::support
