#include "src/core/block/stacks.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>

#include "src/core/base/error.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/provider/plugin_files.hpp"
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
    // Before glibc 2.35 this walks the libraries. Under the malloc replacement, the caller may be
    // inside a walk that the lock's holder awaits.
    const std::unique_lock no_fork = locks::try_for_a_while(locks::loader);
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
        if (place.build_id.empty()) add_hex(text, "t%" PRIxPTR, place.modified_ns);
        add_hex(text, "+0x%" PRIxPTR, place.address);
    }
    return text;
}

void name_sites(std::span<const Stack *const> stacks) {
    std::string lines;
    for (const Stack *stack : stacks) lines.append(stack->frames).push_back('\n');
    const std::string program = find_own_file(frames::program);
    const std::string output = program.empty() ? "" : platform::filter_through(program, lines);
    std::string_view rest = output;
    const std::lock_guard lock{stacks_lock};
    for (const Stack *stack : stacks) {
        const size_t end = rest.find('\n');
        if (end != std::string_view::npos) {
            stack->site = rest.substr(0, end);
            rest.remove_prefix(end + 1);
        } else {
            stack->site.assign(stack->frames, 0, stack->frames.find(' '));
            stack->site.append(" (")
                .append(frames::program)
                .append(program.empty() ? " is not on CISTERN_PLUGIN_PATH)" : " has failed)");
        }
    }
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

std::vector<std::string> sites_of(std::span<const Stack *const> stacks) {
    // Under the malloc replacement, nothing may be allocated with the lock held.
    const auto read = [](const Stack *stack) -> std::string {
        if (stack == nullptr) return "unknown places";
        std::unique_lock lock{stacks_lock};
        const Text site = stack->site;
        lock.unlock();
        return std::string{site};
    };
    std::vector<const Stack *> unnamed;
    for (const Stack *stack : stacks) {
        if (read(stack).empty()) unnamed.push_back(stack);
    }
    if (!unnamed.empty()) name_sites(unnamed);
    std::vector<std::string> sites(stacks.size());
    std::ranges::transform(stacks, sites.begin(), read);
    return sites;
}

std::array<char, 256> site_of(const Stack *stack) {
    std::array<char, 256> site{};
    const KeptMessage kept;
    if (stack != nullptr)
        guarded([&] { sites_of({&stack, 1})[0].copy(site.data(), site.size() - 1); });
    return site;
}

}  // namespace cistern::core
