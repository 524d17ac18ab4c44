// A block that buffers share.
#pragma once

#include "common.hpp"

namespace cistern::python {

class Block {
public:
    enum class Origin : uint8_t { array, load, import };

    // An array waits for the work on earlier ones, where a plain block would grow the pool.
    Block(PlaceRef its_place, size_t bytes) : place{std::move(its_place)}, origin_{Origin::array} {
        const cistern_shape shape{sizeof shape, std::max<size_t>(bytes, 1)};
        call(cistern_array_create, place->pool, &shape, &array_);
        cistern_array_info info{sizeof info};
        cistern_array_describe(array_, &info);
        describe(info.device);
    }

    Block(PlaceRef its_place, void *start, Origin origin)
        : place{std::move(its_place)}, origin_{origin} {
        describe(start);
    }

    Block(const Block &) = delete;
    Block &operator=(const Block &) = delete;

    // Behind the work on the default stream, and on those that were recorded.
    ~Block() {
        give_back([this] {
            if (origin_ == Origin::array) {
                cistern_array_release(array_);
            } else if (origin_ == Origin::load) {
                has_default_stream() ? cistern_free_async(address, nullptr) : cistern_free(address);
            } else {
                if (has_default_stream()) cistern_stream_synchronize(place->pool, nullptr);
                cistern_ipc_close(address);
            }
        });
    }

    void wait_for_default_stream() const {
        if (has_default_stream()) call(cistern_stream_synchronize, place->pool, nullptr);
    }

    const PlaceRef place;
    void *address = nullptr;
    size_t size = 0;
    cistern_memory_kind kind = CISTERN_MEMORY_UNKNOWN;
    int32_t device = 0;

private:
    [[nodiscard]] bool has_default_stream() const { return !place->is_of("level_zero"); }

    void describe(void *start) {
        cistern_block_info info{sizeof info};
        throw_on_error(cistern_query(start, &info));
        address = start;
        size = static_cast<size_t>(static_cast<char *>(info.base) + info.size -
                                   static_cast<char *>(start));
        kind = info.kind;
        device = std::max(info.device, 0);
    }

    const Origin origin_;
    cistern_array *array_ = nullptr;
};

}  // namespace cistern::python
