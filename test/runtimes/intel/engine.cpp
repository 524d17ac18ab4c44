#include "test/runtimes/intel/engine.hpp"

#include <bit>

#include "test/runtimes/intel/kernels.hpp"

namespace cistern::stand_in {
namespace {

Client client_of(uint32_t header) {
    return Client{bits(header, 29, 31)};
}

StreamerOpcode streamer_opcode(uint32_t header) {
    return StreamerOpcode{bits(header, 23, 28)};
}

PipelineOpcode pipeline_opcode(uint32_t header) {
    return PipelineOpcode{bits(header, 16, 31)};
}

size_t length_of(uint32_t header) {
    constexpr size_t uncounted_words = 2;
    if (client_of(header) == Client::streamer) {
        if (streamer_opcode(header) < StreamerOpcode::first_with_a_length) return 1;
        if (streamer_opcode(header) == StreamerOpcode::flush)
            return bits(header, 0, 5) + uncounted_words;
    }
    if (pipeline_opcode(header) == PipelineOpcode::pipeline_select) return 1;
    return bits(header, 0, 7) + uncounted_words;
}

bool holds(SemaphoreWait::Comparison comparison, uint64_t word, uint64_t value) {
    switch (comparison) {
        case SemaphoreWait::greater:
            return word > value;
        case SemaphoreWait::at_least:
            return word >= value;
        case SemaphoreWait::less:
            return word < value;
        case SemaphoreWait::at_most:
            return word <= value;
        case SemaphoreWait::equal:
            return word == value;
        case SemaphoreWait::unequal:
            return word != value;
    }
    die("no semaphore has comparison %u", comparison);
}

// The driver takes a timestamp of 0 or 1 for one that has not been written.
uint64_t timestamp() {
    return clock_ticks() | 2;
}

}  // namespace

Engine::~Engine() {
    {
        const std::scoped_lock lock{mutex_};
        is_stopping_ = true;
    }
    has_news_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void Engine::submit(const Job &job) {
    const std::scoped_lock lock{mutex_};
    jobs_.push_back(job);
    has_news_.notify_one();
    if (thread_.joinable()) return;
    thread_ = std::thread{[this] {
        while (const std::optional<Job> next = next_job()) run(*next);
    }};
}

std::optional<Engine::Job> Engine::next_job() {
    std::unique_lock lock{mutex_};
    has_news_.wait(lock, [this] { return is_stopping_ || !jobs_.empty(); });
    if (is_stopping_) return std::nullopt;
    const Job job = jobs_.front();
    jobs_.pop_front();
    return job;
}

void Engine::run(const Job &job) {
    for (next_commands_ = {job.batch}; !next_commands_.empty();) {
        if (is_stopping_) return;
        const Command command = fetch();
        switch (client_of(command.header())) {
            case Client::streamer:
                run_on_streamer(command);
                break;
            case Client::blitter:
                run_on_blitter(command);
                break;
            case Client::pipeline:
                run_on_pipeline(command);
                break;
            default:
                die("%#x starts no command", command.header());
        }
    }
    if (job.fence != 0) memory_->store(job.fence, job.fence_value);
}

Engine::Command Engine::fetch() {
    uint64_t &address = next_commands_.back();
    Command command;
    command.length = length_of(memory_->load<uint32_t>(address));
    memory_->read(address, command.words.data(), command.length * sizeof(uint32_t));
    address += command.length * sizeof(uint32_t);
    return command;
}

void Engine::run_on_streamer(const Command &command) {
    using enum StreamerOpcode;
    switch (streamer_opcode(command.header())) {
        // There are no caches, and nothing is preempted.
        case no_operation:
        case user_interrupt:
        case arbitration_check:
        case arbitration_on_off:
        case memory_fence:
            return;
        case set_predicate:
            if (command.as<SetPredicate>().condition != 0) die("predication is not modelled");
            return;
        case batch_start: {
            const auto start = command.as<BatchStart>();
            if (start.is_predicated != 0) die("a predicated jump is not modelled");
            if (start.is_call == 0) next_commands_.pop_back();
            return next_commands_.push_back(start.target.address());
        }
        case batch_end:
            return next_commands_.pop_back();
        case semaphore_wait:
            return wait(command.as<SemaphoreWait>());
        case store_data: {
            const auto store = command.as<StoreData>();
            if (store.is_wide != 0)
                return memory_->store(store.target.address(), store.data.value());
            return memory_->store(store.target.address(), store.data.low);
        }
        case flush: {
            const auto own = command.as<Flush>();
            return post(own.post_sync, own.target, own.data);
        }
        case atomic: {
            const auto own = command.as<Atomic>();
            return own.is_wide != 0 ? apply<uint64_t>(own) : apply<uint32_t>(own);
        }
        case load_register:
            for (size_t word = 1; word < command.length; word += 2) {
                const auto [target, value] = command.as<RegisterValue>(word);
                registers_[target.offset()] = value;
            }
            return;
        case load_register_from_memory: {
            const auto load = command.as<RegisterAndMemory>();
            registers_[load.named.offset()] = memory_->load<uint32_t>(load.word.address());
            return;
        }
        case load_register_from_register: {
            const auto load = command.as<RegisterToRegister>();
            registers_[load.target.offset()] = read_register(load.source);
            return;
        }
        case store_register: {
            const auto store = command.as<RegisterAndMemory>();
            return memory_->store(store.word.address(), read_register(store.named));
        }
        default:
            die("the streamer's command %#x is not modelled", command.header());
    }
}

void Engine::run_on_blitter(const Command &command) {
    const auto shape = command.as<BlitShape>();
    const BlitterOpcode opcode{bits(command.header(), 22, 28)};
    if (shape.unit != 0 || (opcode != BlitterOpcode::copy && opcode != BlitterOpcode::set))
        die("the blitter's command %#x is not modelled", command.header());
    for (uint64_t row = 0; row < shape.rows(); ++row) {
        if (opcode == BlitterOpcode::copy) {
            const auto copy = command.as<BlitCopy>();
            memory_->copy(copy.target.value() + row * copy.target_pitch.bytes(),
                          copy.source.value() + row * copy.source_pitch.bytes(), shape.row_bytes());
        } else {
            const auto set = command.as<BlitSet>();
            const auto value = static_cast<char>(set.value);
            memory_->fill(set.target.value() + row * set.pitch.bytes(), shape.row_bytes(),
                          {&value, 1});
        }
    }
}

void Engine::run_on_pipeline(const Command &command) {
    using enum PipelineOpcode;
    switch (pipeline_opcode(command.header())) {
        // State that only real kernels depend on.
        case state_prefetch:
        case system_fence_address:
        case compute_mode:
        case pipeline_select:
        case front_end_state:
        case binding_table_pool:
            return;
        case state_base_address: {
            const auto bases = command.as<StateBaseAddress>();
            if (bases.general_state.is_changed())
                general_state_base_ = bases.general_state.address(page_bytes);
            if (bases.instructions.is_changed())
                instruction_base_ = bases.instructions.address(page_bytes);
            return;
        }
        case pipe_control: {
            const auto control = command.as<PipeControl>();
            return post(control.post_sync, control.target, control.data);
        }
        case compute_walker:
            return walk(command.as<WalkerHead>(),
                        command.as<WalkerTail>(command.length - sizeof(WalkerTail) / 4));
        default:
            die("the pipeline's command %#x is not modelled", command.header());
    }
}

// Nothing tells the stand-in of a write by the host, so it polls, less often the longer it waits.
void Engine::wait(const SemaphoreWait &semaphore) {
    if (semaphore.polls_a_register != 0) die("a wait for a register is not modelled");
    const auto has_passed = [&] {
        const uint64_t address = semaphore.word.address();
        if (semaphore.value_is_in_register == 0)
            return holds(semaphore.comparison, memory_->load<uint32_t>(address), semaphore.value);
        const Wide value{read_register({first_general_register}),
                         read_register({first_general_register + 4})};
        return holds(semaphore.comparison, memory_->load<uint64_t>(address), value.value());
    };
    constexpr useconds_t longest_pause_us = 1000;
    for (useconds_t pause_us = 1; !is_stopping_ && !has_passed(); ++pause_us)
        usleep(std::min(pause_us, longest_pause_us));
}

template <typename Word>
void Engine::apply(const Atomic &atomic) {
    const uint64_t address = atomic.target.address();
    const auto operand = static_cast<Word>(Wide{atomic.operand_low, atomic.operand_high}.value());
    switch (atomic.operation) {
        case Atomic::move:
            return memory_->store(address, operand);
        case Atomic::increment:
            return memory_->add(address, Word{1});
        case Atomic::decrement:
            return memory_->add(address, ~Word{0});
        case Atomic::add:
            return memory_->add(address, operand);
    }
    die("atomic operation %u is not modelled", atomic.operation);
}

void Engine::walk(const WalkerHead &head, const WalkerTail &tail) {
    if (head.is_predicated != 0 || head.is_partitioned != 0 || head.has_indirect_counts != 0 ||
        head.groups[1] > 1 || head.groups[2] > 1)
        die("only a plain launch in one dimension is modelled");
    constexpr uint32_t offset_mask = ~uint32_t{63};
    Launch launch{.code = instruction_base_ + (tail.kernel_offset & offset_mask)};
    const uint64_t lanes = uint64_t{8} << head.log2_of_lanes_by_8;
    launch.items = head.groups[0] * ((tail.threads_in_group - uint64_t{1}) * lanes +
                                     static_cast<unsigned>(std::popcount(head.last_threads_lanes)));
    if (head.has_inline_data != 0)
        launch.payload.assign(tail.inline_data.data(), tail.inline_data.size());
    if (head.indirect_bytes != 0) {
        launch.payload += memory_->read_at_most(
            general_state_base_ + (head.indirect_offset & offset_mask), head.indirect_bytes);
    }
    if (launch.items != 0) run_kernel(*memory_, launch);

    if (tail.post_sync != PostSync::write_timestamp)
        return post(tail.post_sync, tail.target, tail.data);
    // The start and the end, each by the context's clock and by the global one.
    const size_t width = model().timestamp_bytes;
    for (size_t index = 0; index < 4; ++index) {
        const uint64_t address = tail.target.address() + index * width;
        if (width == sizeof(uint64_t)) {
            memory_->store(address, timestamp());
        } else {
            memory_->store(address, static_cast<uint32_t>(timestamp()));
        }
    }
}

void Engine::post(PostSync operation, Wide target, Wide data) {
    switch (operation) {
        case PostSync::none:
            return;
        case PostSync::write_value:
            return memory_->store(target.address(sizeof(uint64_t)), data.value());
        case PostSync::write_timestamp:
            return memory_->store(target.address(sizeof(uint64_t)), timestamp());
    }
    die("post-sync operation %u is not modelled", static_cast<unsigned>(operation));
}

uint32_t Engine::read_register(Register named) {
    constexpr uint32_t global_clock = 0x358;
    constexpr uint32_t context_clock = 0x3a8;
    if (const auto known = registers_.find(named.offset()); known != registers_.end())
        return known->second;
    for (const uint32_t clock : {global_clock, context_clock}) {
        if (named.offset() == clock) return static_cast<uint32_t>(timestamp());
        if (named.offset() == clock + 4) return static_cast<uint32_t>(timestamp() >> 32);
    }
    die("register %#x is not modelled", named.field);
}

}  // namespace cistern::stand_in
