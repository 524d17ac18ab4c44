#include "src/sharing/importing/peers.hpp"

#include <cerrno>

#include "src/core/base/assembly.hpp"
#include "src/core/base/log.hpp"
#include "src/platform/checker.hpp"
#include "src/platform/process.hpp"
#include "src/platform/socket.hpp"

namespace cistern::sharing {

Peer::Peer(const Token &name, const ExporterFiles &files) : endpoint{name} {
    check_system(table.view(files.table), "map the exporter's table");
    const int error = seat.take(files.door, [](Seat &) {});
    if (error == EPIPE || error == ECONNRESET || error == ENOTCONN) refuse_gone_exporter();
    if (error == EAGAIN)
        throw core::Error{CISTERN_BUSY, "the exporter is overloaded or out of descriptors"};
    check_system(error, "tell the exporter what is open");
}

uint32_t Peer::add_place() {
    if (places_.are_all_taken(SeatMemory::mark_count))
        core::raise(core::fail(CISTERN_OUT_OF_MEMORY,
                               "a process can map %zu regions of one exporter; close some",
                               SeatMemory::mark_count));
    const uint32_t count_before = place_count();
    const uint32_t place = places_.take();
    if (place == count_before) seat.set_used_count(place_count());
    ++imports;
    return place;
}

void Peer::remove_place(uint32_t place) {
    seat.mark(place, 0, std::memory_order_release);
    places_.give_back(place);
    --imports;
}

// The thread shares it, since it may be the one to retire itself.
struct Peers::Watcher : std::enable_shared_from_this<Watcher> {
    void run(void (*on_news)()) const {
        using namespace std::chrono_literals;
        for (;;) {
            if (platform::wait_for_input(std::array{bell.get(), seats.get()}, -1ms) == 0)
                std::this_thread::sleep_for(10ms);
            platform::hush(bell);
            if (is_retired) return;
            on_news();
        }
    }

    platform::Descriptor seats;
    platform::Descriptor bell;
    std::atomic<bool> is_retired{false};
    std::thread thread;
};

Peers::Retired::~Retired() {
    if (watcher_ == nullptr) return;
    watcher_->is_retired = true;
    platform::ring(watcher_->bell);
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

Peer *Peers::find(const Token &endpoint) {
    for (Peer *peer : all_) {
        if (peer->endpoint == endpoint && peer->seat.is_taken()) return peer;
    }
    return nullptr;
}

Peer &Peers::meet(const Token &endpoint, const ExporterFiles &files) {
    if (Peer *known = find(endpoint)) return *known;
    auto peer = std::make_unique<Peer>(endpoint, files);
    if (watcher_ != nullptr)
        check_system(platform::add_member(watcher_->seats, peer->seat.socket(), peer.get()),
                     "listen to the exporter");
    all_.push(peer.get());
    return *peer.release();
}

void Peers::prune(Retired &retired) {
    for (Peer *peer : all_) {
        if (peer->imports != 0) continue;
        unwatch(*peer);
        all_.remove(peer);
        delete peer;
    }
    if (!all_.empty() || watcher_ == nullptr) return;
    retired.thread_ = std::move(watcher_->thread);
    retired.watcher_ = std::exchange(watcher_, nullptr)->shared_from_this();
}

void Peers::watch(void (*on_news)()) {
    if (watcher_ != nullptr ||
        (core::fork_generation > 1 && platform::checker::forbids_threads_after_fork()))
        return;
    const core::KeptMessage kept;
    const cistern_status status = core::guarded([&] {
        constexpr const char *what = "listen to the exporter";
        const auto watcher = std::make_shared<Watcher>();
        check_system(platform::create_group(watcher->seats), what);
        check_system(platform::create_bell(watcher->bell), what);
        for (Peer *peer : all_) {
            if (peer->seat.is_taken())
                check_system(platform::add_member(watcher->seats, peer->seat.socket(), peer), what);
        }
        watcher->thread = platform::start_quiet_thread(
            "cistern-import", [watcher, on_news] { watcher->run(on_news); });
        watcher_ = watcher.get();
    });
    if (status != CISTERN_OK)
        core::log(CISTERN_LOG_INFO, "imports are not cached for now: %s", cistern_last_error());
}

void Peers::answer() {
    while (void *ready = watcher_ == nullptr ? nullptr : platform::ready_member(watcher_->seats)) {
        Peer &peer = *static_cast<Peer *>(ready);
        if (peer.seat.answer()) continue;
        unwatch(peer);
        peer.seat.leave();
    }
}

void Peers::wake() {
    if (watcher_ != nullptr) platform::ring(watcher_->bell);
}

void Peers::unwatch(const Peer &peer) {
    if (watcher_ != nullptr && peer.seat.is_taken())
        platform::remove_member(watcher_->seats, peer.seat.socket());
}

void Peers::forked() {
    if (Watcher *parents = std::exchange(watcher_, nullptr)) {
        parents->seats.reset();
        parents->bell.reset();
    }
    for (Peer *peer : all_) {
        peer->seat.swap(peer->childs_seat);
        peer->childs_seat.leave();
        peer->imports = 0;
    }
}

}  // namespace cistern::sharing
