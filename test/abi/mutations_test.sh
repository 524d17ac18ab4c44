#!/usr/bin/env bash
# The ABI check refuses each kind of break in a copy of the headers, and allows each kind of growth.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
# shellcheck source=test/abi/description.sh
source "$SOURCE/test/abi/description.sh"
skip_without abidiff
skip_without gcc

describe_headers "$SOURCE/include" >"$scratch/before.abi"

# The arguments are a header and a sed script, which sees the whole file as one line.
mutate() {
    rm -rf "$scratch/include"
    cp -R "$SOURCE/include" "$scratch/include"
    sed -i -z -E "$2" "$scratch/include/cistern/$1"
    ! cmp -s {"$SOURCE","$scratch"}"/include/cistern/$1" || fail "$2 changes nothing in $1"
    describe_headers "$scratch/include" >"$scratch/after.abi"
}

allows() {
    mutate "$@"
    compare_descriptions "$scratch"/{before,after}.abi || fail "$2 in $1 is refused"
}

# The last argument is a word of the report.
refuses() {
    local report
    mutate "$1" "$2"
    report=$(compare_descriptions "$scratch"/{before,after}.abi) && fail "$2 in $1 is allowed"
    [[ $report == *"$3"* ]] || fail "the report on $2 lacks $3: $report"
}

allows block.h 's/CISTERN_END/cistern_status cistern_new(struct cistern_block_info *info);\n&/'
allows status.h 's/CISTERN_STATUS_FORCE/CISTERN_NEW = 99, &/'
allows pool.h 's/\} cistern_stats;/size_t added; &/'
allows plugin/provider.h 's/\} cistern_stream_ops;/void (*added)(void *); &/'
allows provider.h 's/CISTERN_END/#define CISTERN_NEW UINT64_C(1024)\n&/'
allows block.h 's/size_t alignment/size_t renamed/g'

refuses pool.h 's/(size_t live_blocks;)(\s*)(size_t live_bytes;)/\3\2\1/' live_blocks
refuses pool.h 's/size_t live_bytes;/size_t added; &/' added
refuses pool.h 's/size_t held_bytes;/int64_t held_bytes;/' held_bytes
refuses block.h 's/int32_t device;//' device
refuses pool.h 's/size_t keep_bytes\)/uint32_t keep_bytes)/' cistern_pool_trim
refuses block.h 's/cistern_free\(void \*ptr/&, size_t size/' cistern_free
refuses pool.h 's/cistern_pool_reset\(/cistern_pool_clear(/' cistern_pool_reset
refuses cuda.h 's/cistern_plugin_cuda\(void/cistern_plugin_cuda(int device/' cistern_plugin_cuda
refuses status.h 's/CISTERN_BUSY = 6/CISTERN_BUSY = 66/' CISTERN_BUSY
refuses status.h 's/CISTERN_BUSY = 6/CISTERN_BUSY = 5/' CISTERN_BUSY
refuses plugin/pool.h 's/CISTERN_POOL_GROUP_WALK = 5,//' CISTERN_POOL_GROUP_WALK
refuses provider.h 's/(SHARED_MAPPING UINT64_C)\(1\)/\1(4096)/' SHARED_MAPPING
refuses pressure.h 's/size_t size/int size/' cistern_pressure_callback
refuses plugin/provider.h 's/(\(\*wait_event\)\(void \*provider), void \*stream/\1/' wait_event
refuses plugin/provider.h 's/int32_t may_wait/int64_t may_wait/
    s/\} cistern_stream_ops;/void (*added)(void *); &/' record_event_everywhere
refuses plugin/services.h 's/size_t \(\*held_bytes\)/int (*held_bytes)/' held_bytes
refuses plugin/pool.h 's/int32_t is_kept_for_graph;/& int32_t in_padding;/' in_padding
refuses provider.h 's/\} cistern_symbol;/void *added; &/' cistern_symbol
refuses ipc.h 's/bytes\[256\]/bytes[512]/' cistern_ipc_handle
