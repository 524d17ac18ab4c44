# Labels, suspending and checkpoints. options is a key=value list, as in cistern/migration.h.

"""Names the array in reports and checkpoints."""
function set_label!(array::UnifiedArray, label::AbstractString)
    GC.@preserve array check(ccall(address(:block_set_label), Cint, (Handle, Cstring), info_of(array).device, label))
    return array
end

"""Empty if it has none."""
function label(array::UnifiedArray)::String
    room = zeros(UInt8, 256)
    GC.@preserve array check(ccall(address(:block_get_label), Cint, (Handle, Ptr{UInt8}), info_of(array).device, room))
    return GC.@preserve room unsafe_string(pointer(room))
end

"""Gives the pool's memory back and keeps its addresses. Touch none of its arrays until `resume!`."""
suspend!(pool::Pool, options::AbstractString="")::Pool = operate(:pool_suspend, pool, options)

resume!(pool::Pool, options::AbstractString="")::Pool = operate(:pool_resume, pool, options)

"""Writes the pool's arrays to a checkpoint."""
save(pool::Pool, path::AbstractString, options::AbstractString="")::Pool = operate(:pool_save, pool, path, options)

"""Fills each of the pool's labelled arrays from the one with that label in a checkpoint."""
restore!(pool::Pool, path::AbstractString, options::AbstractString="")::Pool = operate(:pool_restore, pool, path, options)

function operate(name::Symbol, pool::Pool, options::AbstractString)::Pool
    GC.@preserve pool check(ccall(address(name), Cint, (Handle, Cstring), handle(pool), options))
    return pool
end

# Dead arrays would take part, with their labels.
function operate(name::Symbol, pool::Pool, path::AbstractString, options::AbstractString)::Pool
    GC.gc()
    GC.@preserve pool check(ccall(address(name), Cint, (Handle, Cstring, Cstring), handle(pool), path, options))
    return pool
end
