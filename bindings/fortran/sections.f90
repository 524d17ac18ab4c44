! Where the elements of a Fortran array lie, whatever its type and rank.
module cistern_sections
    use, intrinsic :: iso_c_binding, only: c_intptr_t, c_null_ptr, c_ptr, c_size_t
    use, intrinsic :: iso_fortran_env, only: int64
    use cistern_c_api, only: c_move, c_shape
    implicit none(type, external)
    private
    public :: distance, bytes_of, is_dense, lowest_of, span_of, move

    type, public :: section
        type(c_shape) :: form
        type(c_ptr) :: start = c_null_ptr  ! null for a pointer that is not associated
        integer(int64) :: strides(7) = 0  ! in bytes; 0 where there is no next element
    end type section

contains

    integer(int64) function distance(from, to)
        type(c_ptr), value :: from, to

        distance = transfer(to, 0_c_intptr_t) - transfer(from, 0_c_intptr_t)
    end function distance

    type(c_ptr) function beyond(start, bytes)
        type(c_ptr), intent(in) :: start
        integer(int64), intent(in) :: bytes

        beyond = transfer(transfer(start, 0_c_intptr_t) + bytes, start)
    end function beyond

    integer(c_size_t) function bytes_of(part)
        type(section), intent(in) :: part

        bytes_of = product(part%form%extents(:part%form%rank))*part%form%element_bytes
    end function bytes_of

    type(c_ptr) function lowest_of(part)
        type(section), intent(in) :: part

        lowest_of = beyond(part%start, sum(min(part%strides, 0_int64)*(part%form%extents(:7) - 1)))
    end function lowest_of

    ! From the lowest element to the end of the highest.
    integer(c_size_t) function span_of(part)
        type(section), intent(in) :: part

        span_of = sum(abs(part%strides)*(part%form%extents(:7) - 1)) + part%form%element_bytes
        if (bytes_of(part) == 0) span_of = 0
    end function span_of

    ! How many of the first dimensions have their elements in order, with no gap.
    integer function dense_rank(part)
        type(section), intent(in) :: part
        integer(int64) :: run
        integer :: axis

        dense_rank = 0
        run = part%form%element_bytes
        do axis = 1, int(part%form%rank)
            if (all(part%strides(axis) /= [0_int64, run])) return
            run = run*part%form%extents(axis)
            dense_rank = axis
        end do
    end function dense_rank

    logical function is_dense(part)
        type(section), intent(in) :: part

        is_dense = dense_rank(part) == part%form%rank
    end function is_dense

    ! Copies the elements to packed if it gathers, and else from there.
    subroutine move(part, packed, gathers)
        type(section), intent(in) :: part
        type(c_ptr), intent(in) :: packed
        logical, intent(in) :: gathers
        integer(int64) :: at(7), run, done, offset
        type(c_ptr) :: written
        integer :: dense, axis

        dense = dense_rank(part)
        run = product(part%form%extents(:dense))*part%form%element_bytes
        at = 0
        offset = 0
        do done = 0, bytes_of(part) - 1, run
            if (gathers) then
                written = c_move(beyond(packed, done), beyond(part%start, offset), run)
            else
                written = c_move(beyond(part%start, offset), beyond(packed, done), run)
            end if
            do axis = dense + 1, int(part%form%rank)
                at(axis) = at(axis) + 1
                offset = offset + part%strides(axis)
                if (at(axis) < part%form%extents(axis)) exit
                offset = offset - at(axis)*part%strides(axis)
                at(axis) = 0
            end do
        end do
    end subroutine move

end module cistern_sections
