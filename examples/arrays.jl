using Cistern

pool = Pool(get(ARGS, 1, "os"))    # or "cuda:0,memory=managed"
grid = UnifiedArray{Float32}(undef, pool, 2, 3)
grid .= 1
grid[2, 3] = 5
println(sum(grid), " in ", stats(pool).live_blocks, " block")
