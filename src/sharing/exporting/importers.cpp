#include "src/sharing/exporting/importers.hpp"

#include <algorithm>
#include <cerrno>

#include "src/platform/socket.hpp"
#include "src/sharing/extension.hpp"
#include "src/sharing/wire.hpp"

namespace cistern::sharing {
namespace {

constexpr std::chrono::milliseconds reminder_delay{500};

// Between writing the table and reading the marks. ThreadSanitizer knows no fences.
void fence() {
    static constinit std::atomic<uint64_t> word{0};
    ++word;
}

}  // namespace

std::span<const std::atomic<uint64_t>> Importers::Importer::marks() const {
    return {memory->marks.data(), std::min<size_t>(memory->used_count, memory->marks.size())};
}

void Importers::Importer::ring() {
    if (has_answered()) {
        answers_at_ring = memory->answers;
        rung_at = Clock::now();
    }
    const char byte = 0;
    platform::send_message(socket, &byte, 1);
}

Importers::Importers(const Table &table) : table_{table} {
    constexpr const char *what = "listen for importers";
    check_system(platform::create_group(news_), what);
    check_system(platform::create_pair(door_, hall_), what);
    check_system(platform::create_alarm(alarm_), what);
    for (platform::Descriptor *member : {&hall_, &alarm_})
        check_system(platform::add_member(news_, *member, member), what);
}

int Importers::attend() {
    while (void *ready = platform::ready_member(news_)) {
        if (ready == &alarm_) {
            platform::hush(alarm_);
            is_alarm_set_ = false;
            remind();
            continue;
        }
        const auto *importer = ready == &hall_ ? nullptr : static_cast<Importer *>(ready);
        const int error = admit(importer == nullptr ? hall_ : importer->socket);
        if (error == ECONNRESET && importer != nullptr) {
            platform::remove_member(news_, importer->socket);
            all_.remove_if([&](const Importer &each) { return &each == importer; });
        } else if (error != 0 && error != EBADMSG) {
            return error;
        }
    }
    return 0;
}

// A seat that were lost would hide what is open, so its message stays until nothing can fail.
int Importers::admit(const platform::Descriptor &way_in) {
    std::list<Importer> fresh;
    try {
        fresh.emplace_back();
    } catch (const std::bad_alloc &) {
        return ENOMEM;
    }
    Importer &importer = fresh.front();
    platform::Descriptor file;
    int error = platform::peek_at_two(way_in, file, importer.socket);
    if (error == 0) error = importer.memory.view(file);
    if (error == 0) error = platform::add_member(news_, importer.socket, &importer);
    if (error == EMFILE || error == ENOMEM || error == ENOSPC || error == EAGAIN) return error;
    platform::skip_message(way_in);
    if (error != 0) return error == ECONNRESET ? error : EBADMSG;
    if (withdrawn_at(importer) != Holding::nothing) importer.ring();
    all_.splice(all_.end(), fresh);
    ++admissions_;
    return 0;
}

// A parent may close what it has passed on by a fork, but sends the child's seat before that.
std::set<uint64_t> Importers::read_opens() {
    constexpr const char *what = "learn what importers have open";
    std::set<uint64_t> open;
    fence();
    check_system(attend(), what);
    for (uint64_t seen = UINT64_MAX; std::exchange(seen, admissions_) != admissions_;) {
        for (const Importer &importer : all_) {
            for (const uint64_t mark : importer.marks()) {
                if (Mark::is_open(mark)) open.insert(mark);
            }
        }
        check_system(attend(), what);
    }
    return open;
}

Importers::Holding Importers::withdrawn_at(const Importer &importer) const {
    Holding holding = Holding::nothing;
    for (const uint64_t mark : importer.marks()) {
        const uint64_t slot = Mark::slot_of(mark);
        if (mark == 0 || mark == Mark::of({slot, table_.at(slot)}, Mark::is_open(mark))) continue;
        if (!Mark::is_open(mark)) return Holding::cached;
        holding = Holding::open;
    }
    return holding;
}

// Also for what is open: it may be closing this moment, by a table that is a moment old.
void Importers::remind() {
    fence();
    for (Importer &importer : all_) {
        if (withdrawn_at(importer) != Holding::nothing) importer.ring();
    }
}

void Importers::remind_later() {
    if (!std::exchange(is_alarm_set_, true)) platform::set_alarm(alarm_, reminder_delay);
}

// One that hangs is waited for once, and not again until it has answered.
void Importers::recall(uint64_t timeout_ms) {
    const std::chrono::milliseconds timeout{std::min<uint64_t>(timeout_ms, INT32_MAX)};
    const auto start = Clock::now();
    bool has_reminded = false;
    kit::wait_until([&] {
        const std::lock_guard lock{exports_lock};
        attend();
        if (!std::exchange(has_reminded, true)) remind();
        bool is_done = true;
        for (Importer &importer : all_) {
            if (withdrawn_at(importer) != Holding::cached) continue;
            if (importer.has_answered()) importer.ring();
            if (Clock::now() < std::min(start, importer.rung_at) + timeout) is_done = false;
        }
        return is_done;
    });
}

void Importers::close_descriptors() {
    for (platform::Descriptor *each : {&news_, &door_, &hall_, &alarm_}) each->reset();
    for (Importer &importer : all_) importer.socket.reset();
}

}  // namespace cistern::sharing
