// Local sockets that keep messages whole and carry descriptors. They have no file, never block,
// raise no signal and are closed on exec. Where a function returns an int, it is 0 or an errno.
#pragma once

#include <chrono>
#include <span>
#include <string_view>
#include <vector>

#include "src/platform/descriptor.hpp"

namespace cistern::platform {

inline constexpr size_t most_carried_descriptors = 16;

int listen_at(std::string_view name, Descriptor &socket);
int connect_to(std::string_view name, Descriptor &socket);
int accept_from(const Descriptor &listener, Descriptor &socket);

bool is_same_user(const Descriptor &socket);
bool is_same_process(const Descriptor &socket);

int send_message(const Descriptor &socket, const void *bytes, size_t size,
                 std::span<const int> descriptors = {});

// ECONNRESET if the other side has closed, EBADMSG for a message of another size, and EMFILE if its
// descriptors found no room. With no list for them, they are dropped.
int receive_message(const Descriptor &socket, void *bytes, size_t size,
                    std::vector<Descriptor> *descriptors = nullptr);

// A descriptor that becomes readable once it is rung.
int create_bell(Descriptor &bell);
void ring(const Descriptor &bell);

// A bit for each of up to 32 descriptors that is readable or closed; 0 after the timeout or a
// signal. A negative timeout is for ever.
uint32_t wait_for_input(std::span<const int> descriptors, std::chrono::milliseconds timeout);

}  // namespace cistern::platform
