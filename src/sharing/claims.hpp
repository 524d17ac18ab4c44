// How an exporter learns which shares are open, though opens from a cache make no system call.
//
// Each importing process has a seat in a file of the exporter's, with a word for each of its
// imports. The word holds the share's generation while the import is open. An importer writes it
// and then looks at Table::is_deciding; the exporter sets that and then reads the seats. So one of
// them sees the other.
#pragma once

#include <atomic>
#include <set>
#include <vector>

#include "src/platform/descriptor.hpp"

namespace cistern::sharing {

// The generations of the shares that are open. It throws Error.
std::set<uint64_t> read_claims(const platform::Descriptor &file);

// The caller holds locks::imports.
class Seat {
public:
    Seat() = default;
    ~Seat();
    Seat(const Seat &) = delete;
    Seat &operator=(const Seat &) = delete;

    // Whether take is yet to be called, as it is again in a forked child.
    [[nodiscard]] bool is_wanted() const { return is_wanted_; }
    // Where the system has no such locks, it does without. Other failures throw Error.
    void take(const platform::Descriptor &file);
    void forked();

    // A word for one more import. It throws Error.
    uint32_t add_word();
    void remove_word(uint32_t word) { free_words_.push_back(word); }

    void claim(uint32_t word, uint64_t generation) const {
        if (words_ != nullptr) words_[word] = generation;
    }
    void release(uint32_t word) const {
        if (words_ != nullptr) words_[word].store(0, std::memory_order_release);
    }

private:
    std::atomic<uint64_t> *words_ = nullptr;  // the first is the highest that was ever used
    bool is_wanted_ = true;
    uint32_t last_word_ = 0;
    std::vector<uint32_t> free_words_;  // it has room for all
};

}  // namespace cistern::sharing
