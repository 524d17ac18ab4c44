#include "src/sharing/exporting/server.hpp"

#include <algorithm>
#include <cerrno>
#include <cistern/plugin/kit.hpp>
#include <system_error>

#include "src/platform/process.hpp"
#include "src/platform/socket.hpp"
#include "src/sharing/extension.hpp"

namespace cistern::sharing {

using namespace std::chrono_literals;
using platform::Descriptor;

Server::Server(Generations &generations, Importers &importers, Answer answer)
    : generations_{generations}, importers_{importers}, answer_{std::move(answer)} {
    check_system(platform::listen_at(socket_name(endpoint_), listener_), "listen for importers");
    check_system(platform::create_bell(stop_bell_), "listen for importers");
    try {
        thread_ = platform::start_quiet_thread("cistern-ipc", [this] {
            platform::Lifeline &lifeline = generations_.table().lifeline;
            lifeline.hold();
            is_running_ = true;
            serve();
            lifeline.let_go();
        });
    } catch (const std::system_error &error) {
        check_system(error.code().value(), "start the thread that serves importers");
    }
    kit::wait_until([this] { return is_running_.load(); });
}

Server::~Server() {
    platform::ring(stop_bell_);
    thread_.join();
}

void Server::close_descriptors() {
    listener_.reset();
    stop_bell_.reset();
    for (Descriptor &caller : callers_) caller.reset();
}

void Server::serve() {
    constexpr size_t caller_count = std::tuple_size_v<decltype(callers_)>;
    for (;;) {
        std::array<int, caller_count + 3> watched{};
        std::ranges::transform(callers_, watched.begin(), &Descriptor::get);
        watched[caller_count] = listener_.get();
        watched[caller_count + 1] = stop_bell_.get();
        watched[caller_count + 2] = importers_.news().get();
        const bool has_callers = std::ranges::any_of(callers_, &Descriptor::operator bool);
        const uint32_t ready = platform::wait_for_input(watched, has_callers ? 1000ms : -1ms);
        const auto is_ready = [ready](size_t index) { return (ready >> index & 1) != 0; };

        if (is_ready(caller_count + 1)) return;
        if (is_ready(caller_count + 2)) attend();
        for (size_t index = 0; index < caller_count; ++index) {
            if (ready == 0 || (is_ready(index) && reply_to(callers_[index])))
                callers_[index].reset();
        }
        if (is_ready(caller_count)) admit();
        // The wait itself may be what fails.
        if (ready == 0) std::this_thread::sleep_for(1ms);
    }
}

void Server::admit() {
    Descriptor caller;
    if (const int error = platform::accept_from(listener_, caller); error != 0) {
        // With no descriptor to spare, the caller stays in the queue and would make this loop spin.
        if (error != EAGAIN) std::this_thread::sleep_for(10ms);
        return;
    }
    if (platform::is_same_user(caller) && !reply_to(caller))
        callers_[next_caller_++ % callers_.size()] = std::move(caller);
}

void Server::attend() {
    std::unique_lock lock{exports_lock};
    const int error = importers_.attend();
    lock.unlock();
    if (error != 0) std::this_thread::sleep_for(10ms);
}

bool Server::reply_to(const Descriptor &caller) {
    Request request{};
    const int error = platform::receive_message(caller, &request, sizeof request);
    if (error != 0) return error != EAGAIN;

    Parcel parcel;
    parcel.stays_in_process = platform::is_same_process(caller);
    Reply &reply = parcel.reply;
    const cistern_status status = core::guarded([&] {
        validate(request.handle);
        answer_(request, parcel);
        std::vector<int> numbers{generations_.file().get(), importers_.door().get()};
        for (const Descriptor &descriptor : parcel.descriptors) numbers.push_back(descriptor.get());
        check_system(platform::send_message(caller, &reply, sizeof reply, numbers),
                     "send descriptors");
    });
    if (status == CISTERN_OK) return true;
    reply = {static_cast<uint32_t>(status), 0, {}, {}};
    std::string_view{cistern_last_error()}.copy(reply.message.data(), reply.message.size() - 1);
    platform::send_message(caller, &reply, sizeof reply);
    return true;
}

}  // namespace cistern::sharing
