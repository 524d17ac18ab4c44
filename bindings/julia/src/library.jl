const Handle = Ptr{Cvoid}

const STATUSES = (
    :invalid_argument, :out_of_memory, :unknown_pointer, :unsupported, :unavailable, :busy, :stale,
    :version_mismatch, :driver_error, :io_error, :corrupted,
)

"""A failure of the library. `status` is a name such as `:out_of_memory` or `:unsupported`."""
struct CisternError <: Exception
    status::Symbol
    message::String
end

Base.showerror(io::IO, error::CisternError) =
    print(io, "CisternError(:", error.status, "): ", error.message)

const NAMES = (
    :last_error, :pool_open, :pool_retain, :pool_close, :pool_stats, :pool_trim, :pool_provider,
    :provider_describe, :stream_synchronize, :prefetch, :advise, :array_create_async, :array_retain,
    :array_release, :array_describe, :array_record_stream, :array_modify, :array_sync,
    :pool_reset_peaks, :pool_set_limit, :pool_suspend, :pool_resume, :pool_save, :pool_restore,
    :block_set_label, :block_get_label, :ipc_export, :array_open,
)

# All are looked up at the start, since a finalizer must not take the loader's lock.
const FUNCTIONS = Ref{NamedTuple{NAMES,NTuple{length(NAMES),Handle}}}()

address(name::Symbol)::Handle = FUNCTIONS[][name]

function __init__()
    file = get(ENV, "CISTERN_LIBRARY", "libcistern.so.0")
    library = dlopen(file; throw_error=false)
    library === nothing && error("cannot load $file; set CISTERN_LIBRARY to the path of libcistern.so")
    FUNCTIONS[] = NamedTuple{NAMES}(map(name -> dlsym(library, "cistern_$name"), NAMES))
    return nothing
end

# The message is the thread's, so no task switch may come between the call and this.
function check(status::Cint)::Nothing
    status == 0 && return nothing
    message = unsafe_string(ccall(address(:last_error), Cstring, ()))
    throw(CisternError(get(STATUSES, status, :unknown), message))
end

# Has the library fill a struct whose first field is its size.
function filled(name::Symbol, subject::Handle, ::Type{T})::T where {T}
    value = Ref{T}()
    GC.@preserve value unsafe_store!(Ptr{Csize_t}(Base.unsafe_convert(Ptr{T}, value)), sizeof(T))
    check(ccall(address(name), Cint, (Handle, Ref{T}), subject, value))
    return value[]
end
