! The procedures for one type of element, at any rank. typed.F90 sets ELEMENT and FAMILY.
    use, intrinsic :: iso_c_binding, only: c_bool, c_loc
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use cistern_arrays
    implicit none(type, external)
    private
    public :: cistern_allocate, cistern_deallocate, cistern_share, cistern_host_pointer, &
              cistern_deep_copy, cistern_fill, cistern_prefetch, cistern_advise, cistern_record

    interface cistern_allocate
        module procedure allocate_pointer, allocate_array
    end interface cistern_allocate
    interface cistern_deallocate
        module procedure deallocate_pointer
    end interface cistern_deallocate
    interface cistern_share
        module procedure share_pointer
    end interface cistern_share
    interface cistern_host_pointer
        module procedure point_at
    end interface cistern_host_pointer
    interface cistern_deep_copy
        module procedure write_array, read_array
    end interface cistern_deep_copy
    interface cistern_fill
        module procedure fill_array
    end interface cistern_fill
    interface cistern_prefetch
        module procedure prefetch_pointer
    end interface cistern_prefetch
    interface cistern_advise
        module procedure advise_pointer
    end interface cistern_advise
    interface cistern_record
        module procedure record_pointer
    end interface cistern_record

contains

    ! With no extents, any will do.
    type(c_shape) function form_of(dimensions, extents) result(form)
        integer, intent(in) :: dimensions
        integer(int64), intent(in), optional :: extents(:)
        ELEMENT :: sample

        form%element = FAMILY
        form%element_bytes = storage_size(sample)/8
        form%rank = dimensions
        form%extents(1) = -1
        if (present(extents)) form%extents(:min(dimensions, 8)) = extents(:min(dimensions, 8))
    end function form_of

    subroutine allocate_array(array, pool, mold, upper, lower, mirrored, host_pool, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(cistern_pool), intent(in) :: pool
        ELEMENT, intent(in) :: mold
        class(*), intent(in) :: upper(:)
        class(*), intent(in), optional :: lower(:)
        logical, intent(in), optional :: mirrored
        type(cistern_pool), intent(in), optional :: host_pool
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call create(array, form_of(size(upper) + rank(mold)), pool, upper, lower, mirrored, host_pool, &
                    stat, errmsg)
    end subroutine allocate_array

    subroutine allocate_pointer(p, pool, upper, lower, stat, errmsg)
        ELEMENT, pointer, intent(inout) :: p(..)
        type(cistern_pool), intent(in) :: pool
        class(*), intent(in) :: upper(:)
        class(*), intent(in), optional :: lower(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(cistern_array) :: array

        call create(array, form_of(rank(p)), pool, upper, lower, stat=stat, errmsg=errmsg)
        if (.not. cistern_allocated(array)) return
        if (failed(c_array_detach(array%handle), stat, errmsg)) then
            call deallocate_array(array)
        else
            call point_at(p, array)
        end if
    end subroutine allocate_pointer

    subroutine point_at(p, array, stat, errmsg)
        ELEMENT, pointer, intent(inout) :: p(..)
        type(cistern_array), intent(in) :: array
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form
        ELEMENT, pointer, contiguous :: flat(:)
        integer(int64) :: l(8), u(8)

        if (.not. described(array, info, form, form_of(rank(p)), stat, errmsg)) return
        if (.not. c_associated(info%host)) then
            call report(cistern_unsupported, stat, errmsg, "the array is on the device alone")
            return
        end if
        call c_f_pointer(info%host, flat, [info%bytes/form%element_bytes])
        l = form%lower_bounds
        u = l + (form%extents - 1)
        select rank (p)
        rank (1)
            p(l(1):u(1)) => flat
        rank (2)
            p(l(1):u(1), l(2):u(2)) => flat
        rank (3)
            p(l(1):u(1), l(2):u(2), l(3):u(3)) => flat
        rank (4)
            p(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4)) => flat
        rank (5)
            p(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5)) => flat
        rank (6)
            p(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5), l(6):u(6)) => flat
        rank (7)
            p(l(1):u(1), l(2):u(2), l(3):u(3), l(4):u(4), l(5):u(5), l(6):u(6), l(7):u(7)) => flat
        rank default
            call report(cistern_invalid_argument, stat, errmsg, "the rank must be from 1 to 7")
        end select
    end subroutine point_at

    ! A reference to p's array: a new one, or with takes p's own.
    logical function found(array, p, takes, stat, errmsg)
        type(cistern_array), intent(out) :: array
        ELEMENT, pointer, intent(in) :: p(..)
        integer, intent(in) :: takes
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: address
        integer(c_size_t) :: bytes

        address = c_null_ptr
        bytes = 0
        if (associated(p)) then
            address = c_loc(p)
            bytes = bytes_of(p)
        end if
        found = .not. failed(c_array_find(address, bytes, takes, array%handle), stat, errmsg)
    end function found

    subroutine deallocate_pointer(p, stat, errmsg)
        ELEMENT, pointer, intent(inout) :: p(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(cistern_array) :: array

        if (.not. found(array, p, 1, stat, errmsg)) return
        call deallocate_array(array, stat, errmsg)
        select rank (p)
        rank (1); nullify (p)
        rank (2); nullify (p)
        rank (3); nullify (p)
        rank (4); nullify (p)
        rank (5); nullify (p)
        rank (6); nullify (p)
        rank (7); nullify (p)
        end select
    end subroutine deallocate_pointer

    subroutine share_pointer(array, source, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        ELEMENT, pointer, intent(in) :: source(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (is_taken(array%handle, "array", stat, errmsg)) return
        if (found(array, source, 0, stat, errmsg)) return
    end subroutine share_pointer

    ! Hints and records take any pointer into a pool's memory, and the bytes from its first element to
    ! its last.
    subroutine prefetch_pointer(p, side, stream, stat, errmsg)
        ELEMENT, pointer, intent(in) :: p(..)
        integer, intent(in), optional :: side
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call hint(start_of(p), reach_of(p), side, stream=stream, stat=stat, errmsg=errmsg)
    end subroutine prefetch_pointer

    subroutine advise_pointer(p, advice, side, stat, errmsg)
        ELEMENT, pointer, intent(in) :: p(..)
        integer, intent(in) :: advice
        integer, intent(in), optional :: side
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call hint(start_of(p), reach_of(p), side, advice, stat=stat, errmsg=errmsg)
    end subroutine advise_pointer

    subroutine record_pointer(p, stream, stat, errmsg)
        ELEMENT, pointer, intent(in) :: p(..)
        type(cistern_stream), intent(in) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_record_stream(start_of(p), stream%handle), stat, errmsg)
    end subroutine record_pointer

    type(c_ptr) function start_of(p)
        ELEMENT, pointer, intent(in) :: p(..)

        start_of = c_null_ptr
        if (associated(p)) start_of = c_loc(p)
    end function start_of

    integer(c_size_t) function reach_of(p)
        ELEMENT, pointer, intent(in) :: p(..)

        reach_of = 0
        if (associated(p)) reach_of = max(span_of(p), 0_c_size_t)
    end function reach_of

    integer(c_size_t) function span_of(x)
        ELEMENT, intent(in), target :: x(..)
        integer(int64) :: u(15)
        type(c_ptr) :: last

        span_of = 0
        if (size(x, kind=int64) <= 0) return
        u(:rank(x)) = shape(x, int64)
        last = c_loc(x)
        select rank (x)
        rank (1); last = c_loc(x(u(1)))
        rank (2); last = c_loc(x(u(1), u(2)))
        rank (3); last = c_loc(x(u(1), u(2), u(3)))
        rank (4); last = c_loc(x(u(1), u(2), u(3), u(4)))
        rank (5); last = c_loc(x(u(1), u(2), u(3), u(4), u(5)))
        rank (6); last = c_loc(x(u(1), u(2), u(3), u(4), u(5), u(6)))
        rank (7); last = c_loc(x(u(1), u(2), u(3), u(4), u(5), u(6), u(7)))
        end select
        span_of = transfer(last, span_of) - transfer(c_loc(x), span_of) + storage_size(x)/8
    end function span_of

    ! A compiler's own packing would come before the wait for the stream, and gfortran leaves it out
    ! for an associate name. Its is_contiguous is also true of a component of an array.
    logical function is_dense(x)
        ELEMENT, intent(in), target :: x(..)

        is_dense = size(x, kind=int64) == 0
        if (.not. is_dense) is_dense = is_contiguous(x) .and. span_of(x) == bytes_of(x)
    end function is_dense

    ! False after a failure.
    logical function matches(array, x, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        ELEMENT, intent(in), target :: x(..)
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        matches = .false.
        if (any(shape(x, int64) < 0) .or. rank(x) < 1 .or. rank(x) > 7) then
            call report(cistern_invalid_argument, stat, errmsg, &
                        "the other side needs a known size, and a rank from 1 to 7")
            return
        end if
        matches = described(array, info, form, form_of(rank(x), shape(x, int64)), stat, errmsg)
        if (matches .and. .not. is_dense(x)) matches = waited(info%pool, stream, stat, errmsg)
    end function matches

    subroutine write_array(dst, src, stream, stat, errmsg)
        type(cistern_array), intent(in) :: dst
        ELEMENT, intent(in), target :: src(..)
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        ELEMENT, allocatable, target :: flat(:)
        type(c_ptr) :: start

        if (.not. matches(dst, src, stream, stat, errmsg)) return
        start = c_loc(src)
        if (.not. is_dense(src)) then
            select rank (src)
            rank (1); flat = pack(src, .true.)
            rank (2); flat = pack(src, .true.)
            rank (3); flat = pack(src, .true.)
            rank (4); flat = pack(src, .true.)
            rank (5); flat = pack(src, .true.)
            rank (6); flat = pack(src, .true.)
            rank (7); flat = pack(src, .true.)
            end select
            start = c_loc(flat)
        end if
        call report(c_array_write(dst%handle, start, bytes_of(src), handle_of(stream)), stat, errmsg)
    end subroutine write_array

    subroutine read_array(dst, src, stream, stat, errmsg)
        ELEMENT, intent(inout), target :: dst(..)
        type(cistern_array), intent(in) :: src
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        ELEMENT, allocatable, target :: flat(:)
        type(c_ptr) :: start

        if (.not. matches(src, dst, stream, stat, errmsg)) return
        start = c_loc(dst)
        if (.not. is_dense(dst)) then
            allocate (flat(size(dst, kind=int64)))
            start = c_loc(flat)
        end if
        if (failed(c_array_read(src%handle, start, bytes_of(dst), handle_of(stream)), stat, errmsg)) return
        if (.not. allocated(flat)) return
        select rank (dst)
        rank (1); dst = reshape(flat, shape(dst, int64))
        rank (2); dst = reshape(flat, shape(dst, int64))
        rank (3); dst = reshape(flat, shape(dst, int64))
        rank (4); dst = reshape(flat, shape(dst, int64))
        rank (5); dst = reshape(flat, shape(dst, int64))
        rank (6); dst = reshape(flat, shape(dst, int64))
        rank (7); dst = reshape(flat, shape(dst, int64))
        end select
    end subroutine read_array

    integer(c_size_t) function bytes_of(elements)
        ELEMENT, intent(in), target :: elements(..)

        bytes_of = size(elements, kind=c_size_t)*(storage_size(elements)/8)
    end function bytes_of

    subroutine fill_array(array, element, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        ELEMENT, intent(in), target :: element
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(array, info, form, form_of(0), stat, errmsg)) return
        call report(c_array_fill(array%handle, c_loc(element), handle_of(stream)), stat, errmsg)
    end subroutine fill_array

#undef ELEMENT
#undef FAMILY
