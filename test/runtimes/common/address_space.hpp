// A GPU's page table: which of the process's bytes each of its addresses stands for.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <map>
#include <memory>
#include <span>

#include "test/runtimes/common/system.hpp"

namespace cistern::stand_in {

// Memory that a kernel driver would allocate. Its file stands for the dma-buf.
class Buffer {
public:
    // It takes the descriptor over.
    Buffer(int file, uint64_t size)
        : file_{file},
          bytes_{static_cast<char *>(
                     system_mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)),
                 size} {
        if (bytes_.data() == MAP_FAILED) die("cannot map a buffer of %" PRIu64 " bytes", size);
    }
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    virtual ~Buffer() {
        munmap(bytes_.data(), bytes_.size());
        close(file_);
    }

    // A file for a new one, or -1.
    static int create_file(uint64_t size) {
        const int file = memfd_create("buffer", MFD_CLOEXEC);
        if (file < 0 || ftruncate(file, static_cast<off_t>(size)) == 0) return file;
        close(file);
        return -1;
    }

    [[nodiscard]] int file() const { return file_; }
    [[nodiscard]] std::span<char> bytes() const { return bytes_; }

private:
    int file_;
    std::span<char> bytes_;
};

// Its owner does the locking. An access to an unbound address is a page fault, which is fatal.
class AddressSpace {
public:
    // buffer, which is kept alive, is null for the program's own memory.
    void bind(uint64_t address, std::span<char> bytes, std::shared_ptr<Buffer> buffer = nullptr) {
        unbind(address, bytes.size());
        bindings_[address] = {bytes, std::move(buffer)};
    }

    void unbind(uint64_t address, uint64_t size) {
        const uint64_t end = address + size;
        auto next = bindings_.lower_bound(address);
        if (next != bindings_.begin()) --next;
        while (next != bindings_.end() && next->first < end) {
            const auto [start, old] = *next;
            if (start + old.bytes.size() <= address) {
                ++next;
                continue;
            }
            next = bindings_.erase(next);
            if (start < address) bindings_[start] = {old.bytes.first(address - start), old.buffer};
            if (start + old.bytes.size() > end)
                bindings_[end] = {old.bytes.subspan(end - start), old.buffer};
        }
    }

    // From the address to the end of its binding; empty if it has none.
    [[nodiscard]] std::span<char> find(uint64_t address) const {
        const auto after = bindings_.upper_bound(address);
        if (after == bindings_.begin()) return {};
        const auto &[start, binding] = *std::prev(after);
        return binding.bytes.subspan(std::min(address - start, binding.bytes.size()));
    }

    [[nodiscard]] std::span<char> at(uint64_t address) const {
        const std::span<char> bytes = find(address);
        if (bytes.empty()) die("GPU page fault at %#" PRIx64, address);
        return bytes;
    }

    void read(uint64_t address, void *to, uint64_t size) const {
        visit(address, size, [&](std::span<char> part, uint64_t offset) {
            std::memmove(static_cast<char *>(to) + offset, part.data(), part.size());
        });
    }

    void write(uint64_t address, const void *from, uint64_t size) const {
        visit(address, size, [&](std::span<char> part, uint64_t offset) {
            std::memmove(part.data(), static_cast<const char *>(from) + offset, part.size());
        });
    }

    void copy(uint64_t to, uint64_t from, uint64_t size) const {
        visit(to, size, [&](std::span<char> part, uint64_t offset) {
            read(from + offset, part.data(), part.size());
        });
    }

    void fill(uint64_t address, uint64_t size, std::span<const char> pattern) const {
        visit(address, size, [&](std::span<char> part, uint64_t offset) {
            size_t done = std::min(part.size(), pattern.size());
            for (size_t index = 0; index < done; ++index)
                part[index] = pattern[(offset + index) % pattern.size()];
            for (; done < part.size(); done *= 2)
                std::memcpy(part.data() + done, part.data(), std::min(done, part.size() - done));
        });
    }

private:
    struct Binding {
        std::span<char> bytes;
        std::shared_ptr<Buffer> buffer;
    };

    // Calls use(bytes, their offset in the range) on each binding's part of the range.
    template <typename Use>
    void visit(uint64_t address, uint64_t size, Use use) const {
        for (uint64_t offset = 0; offset < size;) {
            const std::span<char> rest = at(address + offset);
            const std::span<char> part = rest.first(std::min(rest.size(), size - offset));
            use(part, offset);
            offset += part.size();
        }
    }

    std::map<uint64_t, Binding> bindings_;
};

}  // namespace cistern::stand_in
