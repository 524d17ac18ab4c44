// The thread that answers the cistern command, and the user's other programs.
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <thread>

#include "src/run/hooks/cuda.hpp"
#include "src/run/hooks/neighbours.hpp"
#include "src/run/hooks/suspension.hpp"

namespace cistern::run {
namespace {

struct Server {
    ProgramId id = program_id();
    Socket socket = Socket::listen_as(id);
};

std::string status_text() {
    std::string pools;
    const auto add = [](cistern_pool *pool, void *list) {
        auto &text = *static_cast<std::string *>(list);
        if (const std::string json = json_of(pool); !json.empty())
            text = text.empty() ? json : json + ", " + text;
    };
    cistern_pool_list(add, &pools);
    return std::string{R"({"state": ")"} + the<Suspension>().state() + R"(", "pools": [)" + pools +
           "]}";
}

Reply reply_to(const Socket &asker) {
    std::istringstream request{asker.read_request()};
    std::string verb;
    uint64_t first = 0;
    uint64_t second = 0;
    request >> verb >> first >> second;
    if (verb == "status") return {true, status_text()};
    if (verb == "trim") return {trim_own_pools(), ""};
    if (verb == "suspend")
        return the<Suspension>().suspend(
            asker, std::chrono::seconds{std::min<uint64_t>(first, INT32_MAX)});
    if (verb == "resume") return the<Suspension>().resume();
    if (verb != "export")
        return {false, "it runs under another release of Cistern, which lacks that request"};
    const std::optional<std::string> exported = cuda::describe_export(first, second);
    return {exported.has_value(), exported.value_or("")};
}

void answer(const Socket &asker) {
    const Inside inside;
    try {
        asker.answer(reply_to(asker));
    } catch (const std::exception &) {
        // The asker sees the stream end.
    }
}

// A suspend takes long, so each request has a thread.
void serve() {
    pthread_setname_np(pthread_self(), "cistern run");
    const Server &server = the<Server>();
    while (server.socket.is_listening_as(server.id)) {
        try {
            if (Socket asker = server.socket.accept()) {
                std::thread{answer, std::move(asker)}.detach();
                continue;
            }
        } catch (const std::exception &) {
            // As for a want of descriptors.
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
}

void leave_to_parent() {
    leave_all_to_driver();
    const Server &server = the<Server>();
    if (server.socket.is_listening_as(server.id)) close(server.socket.descriptor());
}

}  // namespace

void start_server() {
    static constinit std::atomic<bool> has_started{false};
    if (has_started.exchange(true)) return;
    if (!the<Server>().socket)
        complain("cistern ps will not show this program, which cannot listen on a socket");
    pthread_atfork(nullptr, nullptr, leave_to_parent);
    // The program's signals are for its own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const std::unique_ptr<sigset_t, void (*)(sigset_t *)> restore{
        &before, [](sigset_t *mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); }};
    std::thread{serve}.detach();
}

}  // namespace cistern::run
