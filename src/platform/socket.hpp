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
int create_pair(Descriptor &one, Descriptor &other);

bool is_same_user(const Descriptor &socket);
bool is_same_process(const Descriptor &socket);

int send_message(const Descriptor &socket, const void *bytes, size_t size,
                 std::span<const int> descriptors = {});

// ECONNRESET if the other side has closed, EBADMSG for a message of another size, and EMFILE if its
// descriptors found no room. With no list for them, they are dropped.
int receive_message(const Descriptor &socket, void *bytes, size_t size,
                    std::vector<Descriptor> *descriptors = nullptr);

// The same for a message of one byte and two descriptors, which stays queued until it is skipped.
// ECONNRESET comes only once no message is left.
int peek_at_two(const Descriptor &socket, Descriptor &first, Descriptor &second);
void skip_message(const Descriptor &socket);

// A descriptor that becomes readable once it is rung, and until it is hushed.
int create_bell(Descriptor &bell);
void ring(const Descriptor &bell);
void hush(const Descriptor &bell);

// A bell that rings by itself, once for each setting.
int create_alarm(Descriptor &alarm);
void set_alarm(const Descriptor &alarm, std::chrono::milliseconds delay);

// A descriptor that is readable while any of its members is readable or closed. A forked child
// shares the members with its parent, and so must only close it.
int create_group(Descriptor &group);
int add_member(const Descriptor &group, const Descriptor &member, void *name);
void remove_member(const Descriptor &group, const Descriptor &member);
// The name of such a member, each in turn; null if there is none.
void *ready_member(const Descriptor &group);

// A bit for each of up to 32 descriptors that is readable or closed; 0 after the timeout or a
// signal. A negative timeout is for ever.
uint32_t wait_for_input(std::span<const int> descriptors, std::chrono::milliseconds timeout);

}  // namespace cistern::platform
