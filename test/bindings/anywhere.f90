! The module wherever the allocate statement works: above all, on variables that hold rubbish.
program anywhere
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_loc
    use, intrinsic :: iso_fortran_env, only: int8, int64, real64
    use cistern
    implicit none(type, external)

    type patch
        integer :: cells
        real(real64), pointer :: u(:, :)
        complex, pointer, contiguous :: w(:, :, :)
        logical, pointer :: deep(:, :, :, :, :, :, :)
        integer, pointer :: line(:)
        type(cistern_array) :: array, twin
        type(cistern_pool) :: pool
        type(cistern_stream) :: stream
    end type patch

    integer(int8), parameter :: rubbish(*) = int([0, 1, 63, 127, -1, -128], int8)
    type(cistern_pool) :: pool
    type(cistern_stats) :: stats
    integer :: round

    call cistern_open(pool, "os")
    do round = 1, size(rubbish)
        call in_components(rubbish(round))
        call soil_the_stack(rubbish(round))
        call in_recursion(20)
        call soil_the_stack(rubbish(round))
        call in_threads()
    end do
    call over_a_target()
    call with_any_bounds()
    call with_sections()
    stats = cistern_stats_of(pool)
    call expect(stats%live_blocks == 0, "nothing is left")
    call cistern_close(pool)

contains

    recursive subroutine expect(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what

        if (.not. holds) error stop "not so: "//what
    end subroutine expect

    recursive subroutine soil_the_stack(byte)
        integer(int8), intent(in) :: byte
        integer(int8), volatile :: bytes(30000)

        bytes = byte
    end subroutine soil_the_stack

    recursive subroutine through_a_dummy(u, upper, lower)
        real(real64), pointer, intent(out) :: u(:, :)
        integer, intent(in) :: upper(:)
        integer, intent(in), optional :: lower(:)

        call cistern_allocate(u, pool, upper, lower)
    end subroutine through_a_dummy

    subroutine in_components(byte)
        integer(int8), intent(in) :: byte
        integer(int8), target, volatile :: memory(8192)
        type(patch), pointer :: level(:)

        memory = byte
        call c_f_pointer(c_loc(memory), level, [3])
        call through_a_dummy(level(1)%u, [2, 3])
        call expect(all(shape(level(1)%u) == [2, 3]), "a dummy has its shape")
        call cistern_deallocate(level(1)%u)
        associate (it => level(3))
            call cistern_open(it%pool, "os")
            call cistern_create_stream(it%stream, it%pool)
            call cistern_allocate(it%u, it%pool, [8, -1], [1, -4], stream=it%stream)
            call cistern_allocate(it%w, it%pool, [2, 3, 4])
            call cistern_allocate(it%deep, it%pool, [1, 2, 1, 2, 1, 2, 3])
            call cistern_allocate(it%array, it%pool, 0, [5], [-1])
            call cistern_host_pointer(it%line, it%array)
            call cistern_share(it%twin, it%u)
            call cistern_fill(it%array, 3)
            call cistern_fill(it%twin, 2.0_real64)
            it%w = (1, 2)
            it%deep = .true.
            call expect(all(lbound(it%u) == [1, -4]) .and. nint(sum(it%u)) == 64, "a component is set")
            call expect(lbound(it%line, 1) == -1 .and. sum(it%line) == 21, "a host pointer is set")
            call expect(nint(sum(aimag(it%w))) == 48 .and. count(it%deep) == 24, "higher ranks are set")
            call cistern_deallocate(it%u)
            call cistern_deallocate(it%w)
            call cistern_deallocate(it%deep)
            call cistern_deallocate(it%array)
            call cistern_deallocate(it%twin)
            call cistern_destroy_stream(it%stream)
            stats = cistern_stats_of(it%pool)
            call expect(stats%live_blocks == 0 .and. .not. associated(it%u), "components are freed")
            call cistern_close(it%pool)
        end associate
    end subroutine in_components

    recursive subroutine in_recursion(depth)
        integer, intent(in) :: depth
        integer, pointer :: p(:, :)

        call cistern_allocate(p, pool, [depth, 2], [-depth, 1])
        p = depth
        if (depth > 0) call in_recursion(depth - 1)
        call expect(sum(p) == depth*2*(2*depth + 1), "each level has its own")
        call cistern_deallocate(p)
    end subroutine in_recursion

    subroutine in_threads()
        real(real64), pointer :: u(:, :)
        type(cistern_array) :: array
        type(cistern_stream) :: stream
        integer :: task

        !$omp parallel do num_threads(4) private(u, array, stream)
        do task = 1, 400
            call cistern_create_stream(stream, pool)
            call cistern_allocate(u, pool, [task, 3])
            call cistern_allocate(array, pool, 0.0_real64, [task, 3], stream=stream)
            call cistern_fill(array, real(task, real64))
            call cistern_deep_copy(u, array)
            call expect(nint(sum(u)) == 3*task**2, "each thread has its own")
            call cistern_deallocate(array)
            call cistern_deallocate(u)
            call cistern_destroy_stream(stream)
        end do
    end subroutine in_threads

    subroutine over_a_target()
        integer, pointer :: new(:), old(:)
        type(cistern_array) :: next, last
        integer :: stat

        call cistern_allocate(new, pool, [3])
        new = 1
        old => new
        call cistern_allocate(new, pool, [huge(1_int64)], stat=stat)
        call expect(stat == cistern_out_of_memory .and. associated(new, old), "a failure changes nothing")
        call cistern_allocate(new, pool, [4])
        new = 2
        call expect(sum(old) == 3 .and. sum(new) == 8, "the old target stays")

        call cistern_share(next, old)
        last = next
        call cistern_allocate(next, pool, 0, [huge(1_int64)], stat=stat)
        call expect(stat /= 0 .and. all(cistern_shape(next) == [3]), "a failure leaves an array")
        call cistern_allocate(next, pool, 0, [5])
        call expect(all(cistern_shape(last) == [3] .and. cistern_shape(next) == [5]), "the old array stays")
        call cistern_deallocate(next)
        call cistern_deallocate(last)
        call cistern_deallocate(new)
        call cistern_deallocate(old)
    end subroutine over_a_target

    subroutine with_any_bounds()
        integer, parameter :: ends(*) = [-7, -1, 0, 1, 4]
        real(real64), pointer :: ours(:, :), theirs(:, :)
        integer :: first, last, box(2, 2)
        type axis
            integer :: first
            integer(int64) :: last
        end type axis
        type(axis) :: axes(2)

        axes = [axis(-1, 4), axis(2, 6)]
        call cistern_allocate(ours, pool, axes%last, axes%first)
        call expect(all(lbound(ours) == [-1, 2] .and. ubound(ours) == [4, 6]), "bounds may be components")
        call cistern_deallocate(ours)
        call cistern_allocate(ours, pool, ends(5:4:-1), [0_int64, 0_int64])
        call expect(all(shape(ours) == [5, 2]), "bounds may be of two kinds")
        call cistern_deallocate(ours)
        do first = 1, size(ends)
            do last = 1, size(ends)
                box(1, :) = [ends(first), -3]
                box(2, :) = [ends(last), -2]
                allocate (theirs(ends(first):ends(last), -3:-2))
                call through_a_dummy(ours, box(2, :), box(1, :))
                call expect(associated(ours) .and. all(lbound(ours) == lbound(theirs)) .and. &
                            all(ubound(ours) == ubound(theirs)), "the bounds are those of allocate")
                call cistern_deallocate(ours)
                deallocate (theirs)
            end do
        end do
    end subroutine with_any_bounds

    subroutine with_sections()
        integer :: whole(4, 5, 6), back(4, 5, 6), wanted(4, 5, 6), at
        type(cistern_array) :: array

        whole = reshape([(at, at=1, size(whole))], shape(whole))
        back = 0
        wanted = 0
        wanted(:, 2:4, 6:1:-2) = whole(4:1:-1, 1:5:2, 2:4)
        call cistern_allocate(array, pool, 0, [4, 3, 3])
        call cistern_deep_copy(array, whole(4:1:-1, 1:5:2, 2:4))
        call cistern_deep_copy(back(:, 2:4, 6:1:-2), array)
        call expect(all(back == wanted), "sections are copied in order")
        call cistern_deep_copy(array, -whole(:, :3, :3))
        call cistern_deep_copy(back(:, :3, :3), array)
        call expect(all(back(:, :3, :3) == -whole(:, :3, :3)), "an expression is copied")
        call cistern_deallocate(array)
    end subroutine with_sections

end program anywhere
