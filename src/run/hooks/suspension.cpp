#include "src/run/hooks/suspension.hpp"

#include <future>

#include "src/run/hooks/cuda.hpp"
#include "src/run/hooks/neighbours.hpp"

namespace cistern::run {
namespace {

using Places = std::vector<std::shared_ptr<Place>>;

Places device_places() {
    Places places = the<Blocks>().places();
    std::erase_if(places, [](const auto &place) { return place->site().is_pinned; });
    return places;
}

// Empty if there is none.
std::string obstacle_in(const Places &places) {
    for (const auto &place : places) {
        if (!place->is_paged())
            return "its memory cannot come back at the same addresses: " + place->why_plain();
    }
    if (the<Blocks>().has_exports())
        return "it has given out an IPC handle of a block that is still live";
    if (places.empty()) return "it has no CUDA context, and no other memory can be suspended";
    const auto is_empty = [](const auto &place) {
        return cistern_pool_held_bytes(place->pool()) == 0;
    };
    if (unpooled_memory().empty() || !std::ranges::all_of(places, is_empty)) return "";
    return "its pools hold nothing, and " + unpooled_memory() + " cannot be moved";
}

// A kernel may wait for work that the gate holds back, and a wait for the device cannot be broken
// off. So that wait has a thread of its own.
bool has_work_ended(const Socket &asker, std::chrono::seconds patience) {
    constexpr std::chrono::milliseconds step{2};
    const auto end = std::chrono::steady_clock::now() + patience;
    const auto is_hopeless = [&] {
        return std::chrono::steady_clock::now() > end || asker.has_peer_gone();
    };
    for (; !the<Gate>().is_empty(); std::this_thread::sleep_for(step)) {
        if (is_hopeless()) return false;
    }
    const auto is_wanted = std::make_shared<bool>();
    std::packaged_task<void()> wait{
        [places = the<Blocks>().places(), wish = std::weak_ptr{is_wanted}] {
            const cuda::Driver &driver = the<cuda::Driver>();
            for (const auto &place : places) {
                // Once the gate is open again, a wait could spoil a capture.
                if (place->site().vendor == Vendor::cuda && !wish.expired())
                    (void)driver.in_context(place->site().context, driver.cuCtxSynchronize);
            }
        }};
    const std::future<void> waited = wait.get_future();
    std::thread{std::move(wait)}.detach();
    while (waited.wait_for(step) != std::future_status::ready) {
        if (is_hopeless()) return false;
    }
    return true;
}

}  // namespace

Reply Suspension::suspend(const Socket &asker, std::chrono::seconds patience) {
    const std::lock_guard lock{mutex_};
    if (std::string_view{state_} == "suspended") return {true, "0"};
    // Opening calls the loader, whose lock a thread at the gate may hold.
    if (cuda::has_had_primary)
        std::ranges::for_each(the<cuda::Driver>().primaries(), cuda::device_place);
    std::string obstacle = obstacle_in(device_places());
    if (!obstacle.empty()) return {false, obstacle};
    state_ = "suspending";
    the<Gate>().set_closed(true);
    obstacle = has_work_ended(asker, patience)
                   ? obstacle_in(device_places())
                   : "its GPU work, or a graph capture, did not end within " +
                         std::to_string(patience.count()) + " s";
    size_t bytes = 0;
    for (const auto &place : device_places()) {
        // One that the program has suspended itself is for it to resume.
        if (!obstacle.empty() || stats_of(place->pool()).suspended_bytes != 0) continue;
        bytes += cistern_pool_held_bytes(place->pool());
        if (cistern_pool_suspend(place->pool(), "callers=wait,keep_buffer=off") == CISTERN_OK) {
            suspended_.push_back(place);
        } else {
            obstacle = cistern_last_error();
        }
    }
    state_ = "suspended";
    if (obstacle.empty()) return {true, std::to_string(bytes) + unpooled_memory()};
    const Reply undone = bring_back();
    return {false,
            undone.is_granted ? obstacle : obstacle + "; and it stays suspended: " + undone.text};
}

Reply Suspension::resume() {
    const std::lock_guard lock{mutex_};
    return bring_back();
}

Reply Suspension::bring_back() {
    for (; !suspended_.empty(); suspended_.pop_back()) {
        const auto resume = [this] {
            return cistern_pool_resume(suspended_.back()->pool(), "keep_buffer=off");
        };
        cistern_status status = resume();
        if (status == CISTERN_OUT_OF_MEMORY && trim_other_programs()) status = resume();
        if (status != CISTERN_OK) return {false, cistern_last_error()};
    }
    state_ = "running";
    the<Gate>().set_closed(false);
    return {true, ""};
}

}  // namespace cistern::run
