// What stands between the core and one pool's ops, to trace or to debug it. A pool that has none
// pays nothing, since a layer takes the place of the tables.
#pragma once

#include <string_view>

#include "src/core/pool.hpp"

namespace cistern::core {

// What it does not override goes to the tables that it has replaced.
class Layer {
public:
    // The pool is not open yet. Its destroy op ends the layer, which was made with new.
    explicit Layer(cistern_pool &pool) noexcept;
    virtual ~Layer() = default;
    Layer(const Layer &) = delete;
    Layer &operator=(const Layer &) = delete;

    // The pool's ops.
    virtual void destroy();
    virtual cistern_status alloc(void *thread, size_t size, size_t alignment, Order order,
                                 void **ptr);
    virtual cistern_status free(void *thread, const cistern_range *range, void *ptr, Order order);
    virtual cistern_status record(const cistern_range *range, void *ptr, void *stream);
    virtual cistern_status query(const cistern_range *range, const void *ptr, void **base,
                                 size_t *size);
    virtual void count(size_t *live_blocks, size_t *live_bytes);
    virtual cistern_status reset();
    virtual cistern_status trim(size_t keep_bytes);
    virtual void walk(void (*visit)(const cistern_block_record *, void *), void *data);
    virtual int32_t keep_alignment(const cistern_range *range, void *ptr, size_t alignment);
    virtual cistern_status place(const cistern_block_record *const *blocks, size_t count);
    virtual cistern_status place_together(const cistern_block_record *const *blocks, size_t count,
                                          uintptr_t *shift);

    // Each of a pool's layers is told of these.
    virtual void labelled(const void * /*base*/, std::string_view /*label*/) {}
    // The allocation has failed for good.
    virtual void refused(size_t /*size*/, size_t /*alignment*/, Order /*order*/) {}
    // The caller has the pool's gate.
    virtual void suspending() {}
    virtual void suspended() {}
    virtual void resumed() {}
    // In a forked child, which has no other thread.
    virtual void forked() {}

    [[nodiscard]] Layer *below() const { return below_; }

protected:
    cistern_pool &pool_;
    const PoolTables inner_;

private:
    template <auto Group, auto Op>
    struct Relay;

    Layer *const below_;
};

template <typename... Parameters, typename... Arguments>
void tell_layers(const cistern_pool &pool, void (Layer::*event)(Parameters...),
                 Arguments... arguments) {
    for (Layer *layer = pool.layer; layer != nullptr; layer = layer->below())
        (layer->*event)(arguments...);
}

// The capabilities above define these, for a pool that is being opened. They throw Error.

// The value of the key debug where the spec has none.
bool is_debugged_by_default(const cistern_provider &provider);
void add_debugging(cistern_pool &pool);
void add_tracing(cistern_pool &pool);

}  // namespace cistern::core
