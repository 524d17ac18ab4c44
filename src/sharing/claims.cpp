#include "src/sharing/claims.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "src/core/log.hpp"
#include "src/platform/file.hpp"
#include "src/platform/memory.hpp"
#include "src/platform/shared_memory.hpp"
#include "src/sharing/wire.hpp"

namespace cistern::sharing {
namespace {

constexpr size_t word_count = size_t{1} << 17;
constexpr size_t seat_bytes = word_count * sizeof(uint64_t);

}  // namespace

std::set<uint64_t> read_claims(const platform::Descriptor &file) {
    constexpr const char *what = "read what importers have open";
    std::vector<uint64_t> seats;
    check_system(platform::list_taken_seats(file, seat_bytes, seats), what);
    std::set<uint64_t> claims;
    for (const uint64_t seat : seats) {
        uint64_t last_word = 0;
        check_system(platform::read_at(file, seat, &last_word, sizeof last_word), what);
        std::vector<uint64_t> words(std::min<uint64_t>(last_word, word_count - 1));
        check_system(platform::read_at(file, seat + sizeof last_word, words.data(),
                                       words.size() * sizeof last_word),
                     what);
        claims.insert(words.begin(), words.end());
    }
    return claims;
}

Seat::~Seat() {
    if (words_ != nullptr) platform::unmap_pages(words_, seat_bytes);
}

void Seat::take(const platform::Descriptor &file) {
    void *base = nullptr;
    const int error = platform::take_seat(file, seat_bytes, base);
    if (error == ENOENT || error == EACCES || error == EINVAL) {
        core::log(CISTERN_LOG_INFO, "an exporter will not know what is open here: %s",
                  std::generic_category().message(error).c_str());
    } else {
        check_system(error, "tell the exporter what is open");
        words_ = static_cast<std::atomic<uint64_t> *>(base);
        for (uint64_t word = std::min<uint64_t>(words_[0], word_count - 1); word != 0; --word)
            words_[word] = 0;
        words_[0] = last_word_;
    }
    is_wanted_ = false;
}

void Seat::forked() {
    words_ = nullptr;
    is_wanted_ = true;
}

uint32_t Seat::add_word() {
    if (free_words_.empty()) {
        if (last_word_ == word_count - 1)
            core::raise(core::fail(CISTERN_OUT_OF_MEMORY,
                                   "a process can map %zu regions of one exporter; close some",
                                   word_count - 1));
        if (free_words_.capacity() <= last_word_) free_words_.reserve(2 * size_t{last_word_} + 16);
        free_words_.push_back(++last_word_);
        if (words_ != nullptr) words_[0] = last_word_;
    }
    const uint32_t word = free_words_.back();
    free_words_.pop_back();
    return word;
}

}  // namespace cistern::sharing
