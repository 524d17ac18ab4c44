// An extension that stands between the core and one pool's ops. A pool that has none
// pays nothing, since a layer takes the place of the tables.
#pragma once

#include "src/core/pool/pool.hpp"

namespace cistern::core {

// What it does not override goes to the tables that it has replaced.
class Layer : public Extension {
public:
    // The pool is not open yet.
    explicit Layer(cistern_pool &pool) noexcept;

    // It must outlast the other extensions, so the destroy op deletes it.
    void end() final {}

    // The pool's ops.
    virtual void destroy();
    virtual cistern_status alloc(void *thread, size_t size, size_t alignment, Order order,
                                 void **ptr);
    virtual cistern_status free(void *thread, const cistern_range *range, void *ptr, Order order);
    virtual cistern_status alloc_in_partition(void *partition, size_t size, size_t alignment,
                                              const cistern_range *range, void **ptr);
    virtual cistern_status record(const cistern_range *range, void *ptr, void *stream);
    virtual cistern_status query(const cistern_range *range, const void *ptr, void **base,
                                 size_t *size);
    virtual void count(size_t *live_blocks, size_t *live_bytes);
    virtual size_t peak_bytes();
    virtual void restart_peak();
    virtual cistern_status resize(void *thread, const cistern_range *range, void **ptr,
                                  const cistern_resize *request);
    virtual cistern_status reset();
    virtual cistern_status trim(size_t keep_bytes);
    virtual void walk(void (*visit)(const cistern_block_record *, void *), void *data);
    virtual int32_t keep_alignment(const cistern_range *range, void *ptr, size_t alignment);
    virtual cistern_status place(const cistern_block_record *const *blocks, size_t count);
    virtual cistern_status place_together(const cistern_block_record *const *blocks, size_t count,
                                          uintptr_t *shift);

protected:
    cistern_pool &pool_;
    const PoolTables inner_;

private:
    template <auto Group, auto Op>
    struct Relay;
};

}  // namespace cistern::core
