"""Plain bytes, to send to another process in any way."""
struct IpcHandle
    bytes::NTuple{256,UInt8}
end

"""For an array of a shareable pool, which must be kept alive while others use it."""
function ipc_handle(array::UnifiedArray)::IpcHandle
    exported = Ref{IpcHandle}()
    GC.@preserve array check(ccall(address(:ipc_export), Cint, (Handle, Ref{IpcHandle}), info_of(array).device, exported))
    return exported[]
end

"""An array on the one that another process has exported."""
function UnifiedArray{T}(pool::Pool, exported::IpcHandle, dims::Integer...) where {T}
    opened = Ref{Handle}()
    GC.@preserve pool check(ccall(address(:array_open), Cint, (Handle, Ref{IpcHandle}, Ref{Shape}, Ref{Handle}),
        handle(pool), exported, shape_of(T, map(Int, dims)), opened))
    try
        return UnifiedArray{T}(opened[])::UnifiedArray{T,length(dims)}
    finally
        ccall(address(:array_release), Cint, (Handle,), opened[])
    end
end
