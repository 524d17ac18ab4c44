// An address space that the engines' threads and the ioctls share.
#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "test/runtimes/common/address_space.hpp"
#include "test/runtimes/intel/model.hpp"

namespace cistern::stand_in {

// Addresses may be in canonical form, with the highest bit repeated above it.
class GpuMemory {
public:
    void bind(uint64_t address, std::span<char> bytes, std::shared_ptr<Buffer> buffer = nullptr) {
        const std::scoped_lock lock{mutex_};
        space_.bind(plain(address), bytes, std::move(buffer));
    }

    void unbind(uint64_t address, uint64_t size) {
        const std::scoped_lock lock{mutex_};
        space_.unbind(plain(address), size);
    }

    void read(uint64_t address, void *to, uint64_t size) const {
        const std::scoped_lock lock{mutex_};
        space_.read(plain(address), to, size);
    }

    // Fewer bytes if the binding ends sooner.
    [[nodiscard]] std::string read_at_most(uint64_t address, uint64_t size) const {
        const std::scoped_lock lock{mutex_};
        const std::span<char> bytes = space_.at(plain(address));
        return {bytes.data(), std::min(size, bytes.size())};
    }

    void copy(uint64_t to, uint64_t from, uint64_t size) const {
        const std::scoped_lock lock{mutex_};
        space_.copy(plain(to), plain(from), size);
    }

    void fill(uint64_t address, uint64_t size, std::span<const char> pattern) const {
        const std::scoped_lock lock{mutex_};
        space_.fill(plain(address), size, pattern);
    }

    // The host watches and resets these words, so each access is a single one.
    template <typename Word>
    [[nodiscard]] Word load(uint64_t address) const {
        const std::scoped_lock lock{mutex_};
        return word<Word>(address).load();
    }

    template <typename Word>
    void store(uint64_t address, Word value) const {
        const std::scoped_lock lock{mutex_};
        word<Word>(address).store(value);
    }

    template <typename Word>
    void add(uint64_t address, Word value) const {
        const std::scoped_lock lock{mutex_};
        word<Word>(address).fetch_add(value);
    }

private:
    static uint64_t plain(uint64_t address) {
        return address & ((uint64_t{1} << model().address_bits) - 1);
    }

    template <typename Word>
    [[nodiscard]] std::atomic_ref<Word> word(uint64_t address) const {
        if (address % sizeof(Word) != 0) die("a misaligned word at %#" PRIx64, address);
        return std::atomic_ref{*reinterpret_cast<Word *>(space_.at(plain(address)).data())};
    }

    mutable std::mutex mutex_;
    AddressSpace space_;
};

}  // namespace cistern::stand_in
