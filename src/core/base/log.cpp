#include "src/core/base/log.hpp"

#include <strings.h>

#include <algorithm>
#include <cstdarg>
#include <string_view>

#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

constexpr std::array level_names{"off", "error", "warning", "info", "debug"};
constexpr int level_unset = -1;

constinit std::atomic<int> chosen_level{level_unset};
constinit cistern_log_callback callback = nullptr;
constinit void *callback_data = nullptr;

// Hashes of the latest warnings.
constinit std::array<size_t, 512> warned{};
constinit size_t warned_count = 0;

bool is_new_warning(std::string_view message) {
    const size_t hash = std::hash<std::string_view>{}(message);
    if (std::find(warned.begin(), warned.end(), hash) != warned.end()) return false;
    warned[warned_count++ % warned.size()] = hash;
    return true;
}

void emit(cistern_log_level level, const char *message) {
    const std::lock_guard lock{locks::log};
    if (level == CISTERN_LOG_WARNING && !is_new_warning(message)) return;
    if (callback != nullptr) {
        callback(level, message, callback_data);
    } else {
        (void)std::fprintf(stderr, "cistern: %s: %s\n", level_names[level], message);
    }
}

int level_from_environment() {
    const char *text = platform::environment("CISTERN_LOG");
    if (text == nullptr) return CISTERN_LOG_WARNING;
    for (size_t level = 0; level < level_names.size(); ++level) {
        if (strcasecmp(text, level_names[level]) == 0) return static_cast<int>(level);
    }
    std::array<char, 192> message{};
    (void)std::snprintf(message.data(), message.size(),
                        "CISTERN_LOG=%.64s is ignored; use off, error, warning, info or debug",
                        text);
    emit(CISTERN_LOG_WARNING, message.data());
    return CISTERN_LOG_WARNING;
}

int current_level() {
    int level = chosen_level.load(std::memory_order_relaxed);
    if (level == level_unset) chosen_level.compare_exchange_strong(level, level_from_environment());
    return chosen_level.load(std::memory_order_relaxed);
}

}  // namespace

void log(cistern_log_level level, const char *format, ...) {
    if (level <= CISTERN_LOG_OFF || static_cast<int>(level) > current_level()) return;
    std::array<char, 1024> message{};
    va_list arguments;
    va_start(arguments, format);
    (void)std::vsnprintf(message.data(), message.size(), format, arguments);
    va_end(arguments);
    emit(level, message.data());
}

}  // namespace cistern::core

using namespace cistern::core;

void cistern_log_set_callback(cistern_log_callback new_callback, void *user_data) {
    cistern::assembly::start_runtime();
    const std::lock_guard lock{locks::log};
    callback = new_callback;
    callback_data = user_data;
}

void cistern_log_set_level(cistern_log_level level) {
    chosen_level = std::clamp<int>(level, CISTERN_LOG_OFF, CISTERN_LOG_DEBUG);
}
