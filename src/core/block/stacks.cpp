#include "src/core/block/stacks.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>

#include "src/core/base/error.hpp"
#include "src/core/base/locks.hpp"
#include "src/platform/library.hpp"
#include "src/platform/stack.hpp"
#include "src/support/frames.hpp"

namespace cistern::core {
namespace {

constexpr size_t most_frames_bytes = 12 << 10;

using Calls = std::array<uintptr_t, 48>;
using Stacks =
    std::map<Calls, Stack, std::less<>, BookkeepingAllocator<std::pair<const Calls, Stack>>>;
using Text = decltype(Stack::frames);

// The caller holds stacks_lock.
Stacks &known_stacks() {
    alignas(Stacks) static constinit std::array<std::byte, sizeof(Stacks)> storage{};
    static constinit Stacks *stacks = nullptr;
    if (stacks == nullptr) stacks = new (&storage) Stacks;
    return *stacks;
}

void add_hex(Text &text, const char *format, uintptr_t value) {
    std::array<char, 24> digits{};
    (void)std::snprintf(digits.data(), digits.size(), format, value);
    text += digits.data();
}

// Now, since a library may be gone by the time that its stack is shown.
Text frames_of(const Calls &calls) {
    Text text;
    platform::CodePlace place;
    const std::lock_guard lock{locks::loader};
    for (const uintptr_t call : calls) {
        if (call == 0 || !platform::locate_code(call, place)) continue;
        const std::string_view file = place.file.data();
        if (text.empty() && file.substr(file.rfind('/') + 1).starts_with("libcistern")) continue;
        if (text.size() + 3 * file.size() + 2 * place.build_id.size() > most_frames_bytes) break;
        if (!text.empty()) text += ' ';
        for (const char letter : file) {
            const auto code = static_cast<unsigned char>(letter);
            const bool is_plain = code > ' ' && code < 0x7f &&
                                  frames::reserved.find(letter) == std::string_view::npos;
            is_plain ? text.push_back(letter) : add_hex(text, "%%%02" PRIXPTR, code);
        }
        text += '#';
        for (const unsigned char byte : place.build_id) add_hex(text, "%02" PRIxPTR, byte);
        add_hex(text, "+0x%" PRIxPTR, place.address);
    }
    return text;
}

frames::NameSite *namer() {
    static constinit std::atomic<void *> found{nullptr};
    const std::string file = platform::library_file(frames::library);
    std::string error;
    for (const std::string &path : {platform::own_folder() + "/" + file, file}) {
        if (found == nullptr) found = platform::load_symbol(path, frames::entry, error);
    }
    return reinterpret_cast<frames::NameSite *>(found.load());
}

}  // namespace

const Stack *current_stack() {
    Calls calls{};
    if (platform::read_stack(calls) == 0) return nullptr;
    std::unique_lock lock{stacks_lock};
    Stacks &stacks = known_stacks();
    if (const auto found = stacks.find(calls); found != stacks.end()) return &found->second;
    if (stacks.size() >= most_stacks) return nullptr;
    lock.unlock();
    const Stack *stack = nullptr;
    const KeptMessage kept;
    guarded([&] {
        Text frames = frames_of(calls);
        lock.lock();
        if (stacks.size() < most_stacks)
            stack = &stacks.try_emplace(calls, Stack{stacks.size() + 1, std::move(frames)})
                         .first->second;
    });
    return stack;
}

std::array<char, 256> site_of(const Stack *stack) {
    std::array<char, 256> site{};
    if (stack == nullptr) return site;
    const KeptMessage kept;
    frames::NameSite *name = nullptr;
    guarded([&] { name = namer(); });
    if (name != nullptr) {
        name(stack->frames.c_str(), site.data(), site.size());
    } else {
        (void)std::snprintf(site.data(), site.size(), "%.*s (lib%s is missing)",
                            static_cast<int>(std::min<size_t>(stack->frames.find(' '), 200)),
                            stack->frames.c_str(), frames::library);
    }
    return site;
}

}  // namespace cistern::core
