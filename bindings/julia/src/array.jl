struct Shape
    struct_size::Csize_t
    element_bytes::Csize_t
    alignment::Csize_t
    element::Cint
    is_column_major::Int32
    rank::Int64
    extents::NTuple{8,Int64}
    lower_bounds::NTuple{8,Int64}
end

struct ArrayInfo
    struct_size::Csize_t
    shape::Ptr{Shape}
    bytes::Csize_t
    device::Handle
    host::Handle
    pool::Handle
    is_mirrored::Int32
    modified::Int32
    stream::Handle
end

const HOST_SIDE, DEVICE_SIDE = 1, 2

element_code(::Type)::Cint = 0
element_code(::Type{Bool})::Cint = 1
element_code(::Type{<:Signed})::Cint = 2
element_code(::Type{<:Unsigned})::Cint = 3
element_code(::Type{<:Base.IEEEFloat})::Cint = 4
element_code(::Type{<:Complex{<:Base.IEEEFloat}})::Cint = 5

"""
    UnifiedArray{T}(undef, pool, dims...; stream=C_NULL)
    UnifiedArray(pool, array; stream=C_NULL)

A dense array in a pool of managed, pinned or host memory. `pointer` is good in kernels too, for as long
as the array is kept alive. Once that or the handle has been given out, the host's next access waits for
`stream`. `finalize` frees it at once, behind that stream's work.
"""
mutable struct UnifiedArray{T,N} <: DenseArray{T,N}
    @atomic handle::Handle
    data::Ptr{T}  # null while the host must ask before an access
    is_lent::Bool  # work may have been queued on it since the host last waited
    dims::NTuple{N,Int}
    id::UInt

    function UnifiedArray{T,N}(::Owned, handle::Handle, dims::NTuple{N,Int}) where {T,N}
        id = UInt(filled(:array_describe, handle, ArrayInfo).host)
        array = finalizer(release, new{T,N}(handle, C_NULL, false, dims, id))
        Threads.atomic_add!(ARRAY_BYTES, sizeof(array))
        return array
    end
end

# It takes no lock of Julia's and never yields, and the library lets any thread free.
function release(array::UnifiedArray)::Nothing
    Threads.atomic_sub!(ARRAY_BYTES, sizeof(array))
    array.dims = map(zero, array.dims)
    array.data = C_NULL
    ccall(address(:array_release), Cint, (Handle,), @atomicswap array.handle = C_NULL)
    return nothing
end

function live_handle(array::UnifiedArray)::Handle
    found = @atomic array.handle
    return found == C_NULL ? throw(ArgumentError("the array has been freed")) : found
end

info_of(array::UnifiedArray)::ArrayInfo = GC.@preserve array filled(:array_describe, live_handle(array), ArrayInfo)

function lend(array::UnifiedArray)
    array.is_lent = true
    array.data = C_NULL
    return array
end

"""The `cistern_array *`, which C++ sees as a column-major `cistern::Array`."""
handle(array::UnifiedArray)::Handle = live_handle(lend(array))

"""The address for kernels on the array's stream. Unlike `pointer`, it does not wait for earlier ones."""
device_pointer(array::UnifiedArray{T}) where {T} = Ptr{T}(info_of(lend(array)).device)

# Every access to a mirrored array comes here, since its other owners may change either side.
@noinline function prepare(array::UnifiedArray{T}, writes::Bool)::Ptr{T} where {T}
    info = info_of(array)
    GC.@preserve array begin
        if array.is_lent || info.modified & DEVICE_SIDE != 0
            check(ccall(address(:array_sync), Cint, (Handle, Cint, Handle), live_handle(array), HOST_SIDE, C_NULL))
            array.is_lent = false
        end
        writes && check(ccall(address(:array_modify), Cint, (Handle, Cint, Int32), live_handle(array), HOST_SIDE, 0))
    end
    info.is_mirrored == 0 && (array.data = info.host)
    return info.host
end

# This refuses an array that has been freed too, which a view's own check of its bounds does not see.
data(array::UnifiedArray, writes::Bool) = (known = array.data) == C_NULL ? prepare(array, writes) : known

# The collector does not see the pools' memory, and so would let dead arrays pile up.
const ARRAY_BYTES = Threads.Atomic{Int}(0)
const KEPT_BYTES = Threads.Atomic{Int}(0)  # the fewest since the last full collection here

function collect_now_and_then()::Nothing
    Threads.atomic_min!(KEPT_BYTES, ARRAY_BYTES[])
    kept = KEPT_BYTES[]
    allowance = max(kept, 1 << 26)
    ARRAY_BYTES[] < kept + allowance && return nothing
    GC.gc(false)
    ARRAY_BYTES[] < kept + allowance ÷ 2 && return nothing
    GC.gc()
    KEPT_BYTES[] = ARRAY_BYTES[]
    return nothing
end

function shape_of(::Type{T}, dims::NTuple{N,Int})::Shape where {T,N}
    isbitstype(T) || throw(ArgumentError("$T is not a bits type, so it cannot live in a pool"))
    N <= 8 || throw(ArgumentError("an array has at most 8 dimensions"))
    extents = ntuple(at -> Int64(get(dims, at, 0)), Val(8))
    return Shape(sizeof(Shape), Base.elsize(Vector{T}), Base.datatype_alignment(T), element_code(T), 1, N,
        extents, ntuple(_ -> 1, Val(8)))
end

function create(pool::Handle, ::Type{T}, dims::NTuple{N,Int}, stream::Ptr)::UnifiedArray{T,N} where {T,N}
    shape = shape_of(T, dims)
    provider_info(pool).kind == DEVICE_MEMORY &&
        throw(ArgumentError("the host cannot reach device memory; open the pool with memory=managed"))
    made = Ref{Handle}()
    attempt() = ccall(address(:array_create_async), Cint, (Handle, Ref{Shape}, Handle, Ref{Handle}),
        pool, shape, stream, made)
    collect_now_and_then()
    status = attempt()
    if get(STATUSES, status, :ok) == :out_of_memory
        GC.gc()
        status = attempt()
    end
    check(status)
    return UnifiedArray{T,N}(Owned(), made[], dims)
end

UnifiedArray{T}(::UndefInitializer, pool::Pool, dims::Tuple{Vararg{Integer}}; stream::Ptr=C_NULL) where {T} =
    GC.@preserve pool create(handle(pool), T, map(Int, dims), stream)
UnifiedArray{T}(::UndefInitializer, pool::Pool, dims::Integer...; stream::Ptr=C_NULL) where {T} =
    UnifiedArray{T}(undef, pool, dims; stream)
UnifiedArray(pool::Pool, source::AbstractArray{T}; stream::Ptr=C_NULL) where {T} =
    copyto!(UnifiedArray{T}(undef, pool, size(source); stream), source)

function UnifiedArray{T,N}(::UndefInitializer, pool::Pool, dims...; stream::Ptr=C_NULL) where {T,N}
    return UnifiedArray{T}(undef, pool, dims...; stream)::UnifiedArray{T,N}
end

"""One more reference to a `cistern_array *` of C++'s or Fortran's, whose host side it is."""
function UnifiedArray{T}(handle::Handle) where {T}
    info = filled(:array_describe, handle, ArrayInfo)
    shape = unsafe_load(info.shape)
    info.host == C_NULL && throw(ArgumentError("the array is on the device alone"))
    (shape.element, shape.element_bytes) == (element_code(T), Base.elsize(Vector{T})) ||
        throw(ArgumentError("the array's elements are not $T"))
    shape.rank < 2 || shape.is_column_major != 0 || throw(ArgumentError("the array is row-major"))
    check(ccall(address(:array_retain), Cint, (Handle,), handle))
    return lend(UnifiedArray{T,Int(shape.rank)}(Owned(), handle, shape.extents[1:shape.rank]))
end

# It comes back as an ordinary array.
Serialization.serialize(to::AbstractSerializer, array::UnifiedArray) = Serialization.serialize(to, Array(array))
Base.empty(::UnifiedArray{T,1}, ::Type{U}=T) where {T,U} = U[]

function Base.similar(array::UnifiedArray, ::Type{T}, dims::Dims) where {T}
    isbitstype(T) && sizeof(T) != 0 && length(dims) <= 8 || return Array{T}(undef, dims)
    info = info_of(array)
    # The host cannot reach the pool of an array with two copies.
    info.host == info.device || return Array{T}(undef, dims)
    return GC.@preserve array create(info.pool, T, dims, info.stream)
end

# LAPACK's wrappers resize what `similar` gives them. The elements move, and other owners keep the old ones.
function Base.resize!(array::UnifiedArray{T,1}, count::Integer) where {T}
    count == length(array) && return array
    info = info_of(array)
    other = GC.@preserve array create(info.pool, T, (Int(count),), info.stream)
    GC.@preserve array other unsafe_copyto!(data(other, true), data(array, false), min(count, length(array)))
    name = label(array)
    isempty(name) || set_label!(other, name)
    @atomic other.handle = @atomicswap array.handle = live_handle(other)
    array.dims, other.dims = other.dims, array.dims
    array.data, array.id = other.data, other.id
    finalize(other)
    return array
end

Base.deepcopy_internal(array::UnifiedArray, seen::IdDict) = get!(() -> copy(array), seen, array)

Base.size(array::UnifiedArray) = array.dims
Base.IndexStyle(::Type{<:UnifiedArray}) = IndexLinear()
Base.elsize(::Type{<:UnifiedArray{T}}) where {T} = Base.elsize(Vector{T})
Base.sizeof(array::UnifiedArray) = length(array) * Base.elsize(array)
Base.dataids(array::UnifiedArray) = (array.id,)

# The caller may be BLAS, which needs the elements now, or may launch a kernel.
function Base.unsafe_convert(::Type{Ptr{T}}, array::UnifiedArray{T}) where {T}
    start = data(array, true)
    lend(array)
    return start
end

Base.@propagate_inbounds function Base.getindex(array::UnifiedArray{T}, at::Int)::T where {T}
    @boundscheck checkbounds(array, at)
    return GC.@preserve array unsafe_load(data(array, false), at)
end

Base.@propagate_inbounds function Base.setindex!(array::UnifiedArray, value, at::Int)
    @boundscheck checkbounds(array, at)
    GC.@preserve array unsafe_store!(data(array, true), value, at)
    return array
end

function device_number(array::UnifiedArray, place::Union{Symbol,Integer})::Int32
    place isa Integer && return place
    place == :host && return -1
    place == :device && return provider_info(info_of(array).pool).device
    throw(ArgumentError("the place must be :host, :device or a device's number, not :$place"))
end

"""
    prefetch!(array, place=:device; stream=C_NULL)

Moves a managed array's pages to `:host`, `:device` or a device's number, in the order of `stream` or else
of the array's own.
"""
function prefetch!(array::UnifiedArray, place::Union{Symbol,Integer}=:device; stream::Ptr=C_NULL)
    device = device_number(array, place)
    info = info_of(record_stream!(array, stream))
    GC.@preserve array check(ccall(address(:prefetch), Cint, (Handle, Csize_t, Int32, Handle),
        info.device, info.bytes, device, stream == C_NULL ? info.stream : stream))
    return array
end

const ADVICE = (
    :read_mostly, :unset_read_mostly, :preferred_location, :unset_preferred_location, :accessed_by,
    :unset_accessed_by,
)

"""
    advise!(array, advice, place=:device)

Tells the driver how a managed array is used. `advice` is one of `$ADVICE`.
"""
function advise!(array::UnifiedArray, advice::Symbol, place::Union{Symbol,Integer}=:device)
    code = findfirst(==(advice), ADVICE)
    code === nothing && throw(ArgumentError("no advice :$advice; there are $ADVICE"))
    GC.@preserve array check(ccall(address(:advise), Cint, (Handle, Csize_t, Cint, Int32),
        info_of(array).device, sizeof(array), code, device_number(array, place)))
    return array
end

"""Has the array's memory outlast the work that is queued on a created stream when it is freed."""
function record_stream!(array::UnifiedArray, stream::Ptr)
    GC.@preserve array check(ccall(address(:array_record_stream), Cint, (Handle, Handle), handle(array), stream))
    return array
end
