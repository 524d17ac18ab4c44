#pragma once

namespace cistern::support {

// The base of a class that owns something, or that others point to.
class Immovable {
public:
    Immovable(const Immovable &) = delete;
    Immovable &operator=(const Immovable &) = delete;

protected:
    constexpr Immovable() = default;
    ~Immovable() = default;
};

}  // namespace cistern::support
