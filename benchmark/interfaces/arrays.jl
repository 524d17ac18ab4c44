# The Julia package beside Array. See __main__.py for what it prints.
using Cistern

function least_nanoseconds(work::Work, one, other) where {Work}
    calls = 200
    work(one, other)
    least = Inf
    # Long enough for the collector to come round, and the memory to be used again.
    stop = time_ns() + 700_000_000
    while time_ns() < stop
        start = time_ns()
        for _ in 1:calls
            Base.donotdelete(work(one, other))
        end
        least = min(least, (time_ns() - start) / calls)
    end
    least
end

function add_one!(array)
    for index in eachindex(array)
        array[index] += 1
    end
end

on_host(body, array::UnifiedArray) = with_host(body, array)
on_host(body, array::Array) = body(array)

function run(pool::Pool, count::Int)
    ours = [fill!(UnifiedArray{Float64}(undef, pool, count), 1) for _ in 1:2]
    native = [ones(count) for _ in 1:2]
    for (title, work) in [
        "Make an array" => (one, _) -> similar(one),
        "Fill" => (one, _) -> fill!(one, 1.5),
        "Copy" => copyto!,
        "Loop" => (one, _) -> add_one!(one),
        "The same in `with_host`" => (one, _) -> on_host(add_one!, one),
        "Sum" => (one, _) -> sum(one),
        "Broadcast to a new array" => (one, other) -> one .+ 2 .* other,
        "Broadcast over views" => (one, other) -> @views(one[2:end] .= other[1:end-1] .+ 1),
        "Broadcast in place" => (one, other) -> one .= 2 .* other .+ 1,
    ]
        times = [least_nanoseconds(work, pair...) for pair in (ours, native)]
        println(join([title; times], "|"))
    end
end

run(Pool(ARGS[1]), parse(Int, ARGS[2]))
