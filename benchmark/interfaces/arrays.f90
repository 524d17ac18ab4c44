! The Fortran module beside allocatable arrays. See __main__.py for what it prints.
program arrays
    use, intrinsic :: iso_fortran_env, only: int64, real64
    use cistern, only: cistern_allocate, cistern_array, cistern_close, cistern_deallocate, &
                       cistern_deep_copy, cistern_fill, cistern_open, cistern_pool
    implicit none(type, external)
    character(*), parameter :: titles(*) = [character(40) :: "Allocate and deallocate a pointer", &
                                            "The same for an array", "Fill", "Copy"]
    type(cistern_pool) :: pool
    type(cistern_array) :: one, other
    real(real64), allocatable, volatile :: native(:), native_other(:), temporary(:)
    character(1024) :: argument
    integer :: count, row

    call get_command_argument(1, argument)
    call cistern_open(pool, argument)
    call get_command_argument(2, argument)
    read (argument, *) count
    call cistern_allocate(one, pool, 0.0_real64, [count])
    call cistern_allocate(other, pool, 0.0_real64, [count])
    allocate (native(count), native_other(count))
    do row = 1, size(titles)
        print "(a, 2('|', f0.3))", trim(titles(row)), least_nanoseconds(.true.), least_nanoseconds(.false.)
    end do
    call cistern_deallocate(one)
    call cistern_deallocate(other)
    call cistern_close(pool)

contains

    subroutine ours()
        real(real64), pointer :: p(:)
        type(cistern_array) :: array

        select case (row)
        case (1)
            call cistern_allocate(p, pool, [count])
            call cistern_deallocate(p)
        case (2)
            call cistern_allocate(array, pool, 0.0_real64, [count])
            call cistern_deallocate(array)
        case (3)
            call cistern_fill(one, 1.5_real64)
        case default
            call cistern_deep_copy(other, one)
        end select
    end subroutine ours

    subroutine theirs()
        select case (row)
        case (1, 2)
            allocate (temporary(count))
            deallocate (temporary)
        case (3)
            native(:) = 1.5_real64
        case default
            native_other(:) = native
        end select
    end subroutine theirs

    real(real64) function least_nanoseconds(is_ours) result(least)
        logical, intent(in) :: is_ours
        integer, parameter :: calls = 200
        integer(int64) :: first, start, now, rate
        integer :: done

        least = huge(least)
        call system_clock(first, rate)
        now = first
        do while (now - first < rate/20)
            start = now
            do done = 1, calls
                if (is_ours) then
                    call ours()
                else
                    call theirs()
                end if
            end do
            call system_clock(now)
            least = min(least, real(now - start, real64)*1e9_real64/real(rate*calls, real64))
        end do
    end function least_nanoseconds

end program arrays
