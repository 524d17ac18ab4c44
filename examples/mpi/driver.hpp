// The runtime's own hold on the CUDA driver: it loads the library, and owns the context.
#pragma once

#include <cstddef>

namespace example {

class Driver {
public:
    // The ranks of a host take its devices in turn.
    explicit Driver(int rank_on_host);

    [[nodiscard]] void *context() const { return context_; }

    // The simulated GPU runs none.
    [[nodiscard]] bool has_kernels() const { return add_kernel_ != nullptr; }
    // Queues sum[i] = one[i] + other[i].
    void add(float *sum, const float *one, const float *other, size_t count, void *stream) const;

private:
    template <typename... Arguments>
    void call(const char *name, Arguments... arguments) const;

    void *library_;
    void *context_ = nullptr;
    void *add_kernel_ = nullptr;
};

}  // namespace example
