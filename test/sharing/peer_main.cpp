// The program behind Peer.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "test/sharing/peer.hpp"

namespace cistern::test {
namespace {

// Never destroyed: the process exits with them in use.
Gpu *gpu = nullptr;
cistern_pool *pool = nullptr;
// ROCr 7.2 can free its table of exports twice at exit, from two threads.
bool skips_exit_handlers = false;

// As a container does. It holds for the threads that start afterwards too.
cistern_status deny_pidfd(int error) {
    constexpr unsigned pidfd_getfd_call = 438;
    sock_filter steps[]{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, pidfd_getfd_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<unsigned>(error)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog program{std::size(steps), steps};
    const bool is_denied = prctl(PR_SET_DUMPABLE, 0) == 0 &&
                           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 &&
                           syscall(pidfd_getfd_call, -1, 0, 0) == -1 && errno == error;
    return is_denied ? CISTERN_OK : CISTERN_UNAVAILABLE;
}

cistern_status obey(Message &message) {
    auto **ptr = reinterpret_cast<void **>(&message.ptr);
    const auto byte = static_cast<unsigned char>(message.value);
    switch (message.order) {
        case Order::start_gpu:
            skips_exit_handlers = static_cast<Backend>(message.value) == Backend::real_hip;

            gpu = open_gpu(static_cast<Backend>(message.value), message.profile).release();
            return gpu == nullptr ? CISTERN_UNAVAILABLE : CISTERN_OK;
        case Order::open_pool:
            return cistern_pool_open(message.text, &pool);
        case Order::close_pool:
            return cistern_pool_close(pool);
        case Order::alloc:
            return cistern_alloc(pool, message.size, 0, ptr);
        case Order::free:
            return cistern_free(*ptr);
        case Order::trim:
            return cistern_pool_trim(pool, 0);
        case Order::suspend:
            return cistern_pool_suspend(pool, nullptr);
        case Order::migrate: {
            cistern_pool *host = nullptr;
            require(cistern_pool_open("os", &host));
            return cistern_pool_migrate(pool, host, nullptr, nullptr);
        }
        case Order::export_block:
            return cistern_ipc_export(*ptr, &message.handle);
        case Order::open:
        case Order::open_for_ever:
            return cistern_ipc_open(pool, &message.handle, ptr);
        case Order::close:
            return cistern_ipc_close(*ptr);
        case Order::paint:
            return cistern_fill(*ptr, &byte, 1, message.size);
        case Order::holds: {
            const testing::AssertionResult result = holds(*ptr, message.size, byte);
            message.value = result ? 1 : 0;
            std::strncpy(message.text, result.message(), sizeof message.text - 1);
            return CISTERN_OK;
        }
        case Order::query:
            message.block = sized<cistern_block_info>();
            return cistern_query(*ptr, &message.block);
        case Order::usage:
            message.usage = own_usage();
            message.usage.violations = gpu == nullptr ? 0 : gpu->violations().size();
            return CISTERN_OK;
        case Order::deny_pidfd:
            return deny_pidfd(message.value);
        case Order::leave_files:
            return chroot(message.text) == 0 && chdir("/") == 0 ? CISTERN_OK : CISTERN_UNAVAILABLE;
        case Order::become_nobody:
            return seteuid(65534) == 0 ? CISTERN_OK : CISTERN_UNAVAILABLE;
    }
    return CISTERN_INVALID_ARGUMENT;
}

void serve() {
    for (Message message; recv(Peer::channel, &message, sizeof message, 0) == sizeof message;) {
        message.status = obey(message);
        if (message.status != CISTERN_OK)
            std::strncpy(message.text, cistern_last_error(), sizeof message.text - 1);
        send(Peer::channel, &message, sizeof message, MSG_NOSIGNAL);
        while (message.order == Order::open_for_ever) {
            require(cistern_ipc_close(message.ptr));
            require(cistern_pool_trim(pool, 0));
            require(obey(message));
        }
    }
}

}  // namespace
}  // namespace cistern::test

int main() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
        cistern::test::serve();
        if (cistern::test::skips_exit_handlers) std::_Exit(0);

        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "sharing_peer: %s\n", error.what());
        return 1;
    }
}
