! The procedures for one type of element, at any rank. typed.F90 sets MODULE_NAME, ELEMENT and FAMILY.
module MODULE_NAME
    use, intrinsic :: iso_c_binding, only: c_bool, c_loc
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use cistern_arrays
    implicit none(type, external)
    private
    public :: cistern_allocate, cistern_deallocate, cistern_share, cistern_host_pointer, &
              cistern_deep_copy, cistern_fill, cistern_prefetch, cistern_advise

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
        type(cistern_array), intent(out) :: array
        ELEMENT, pointer, intent(in) :: source(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (found(array, source, 0, stat, errmsg)) return
    end subroutine share_pointer

    subroutine prefetch_pointer(p, side, stream, stat, errmsg)
        ELEMENT, pointer, intent(in) :: p(..)
        integer, intent(in), optional :: side
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(cistern_array) :: array

        if (.not. found(array, p, 0, stat, errmsg)) return
        call prefetch_array(array, side, stream, stat, errmsg)
        call deallocate_array(array)
    end subroutine prefetch_pointer

    subroutine advise_pointer(p, advice, side, stat, errmsg)
        ELEMENT, pointer, intent(in) :: p(..)
        integer, intent(in) :: advice
        integer, intent(in), optional :: side
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(cistern_array) :: array

        if (.not. found(array, p, 0, stat, errmsg)) return
        call advise_array(array, advice, side, stat, errmsg)
        call deallocate_array(array)
    end subroutine advise_pointer

    ! In these two, the compiler packs a section that is not contiguous.
    subroutine write_array(dst, src, stream, stat, errmsg)
        type(cistern_array), intent(in) :: dst
        ELEMENT, intent(in), contiguous, target :: src(..)
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(dst, info, form, form_of(rank(src), shape(src, int64)), stat, errmsg)) return
        call report(c_array_write(dst%handle, c_loc(src), bytes_of(src), handle_of(stream)), stat, errmsg)
    end subroutine write_array

    subroutine read_array(dst, src, stream, stat, errmsg)
        ELEMENT, intent(inout), contiguous, target :: dst(..)
        type(cistern_array), intent(in) :: src
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(src, info, form, form_of(rank(dst), shape(dst, int64)), stat, errmsg)) return
        call report(c_array_read(src%handle, c_loc(dst), bytes_of(dst), handle_of(stream)), stat, errmsg)
    end subroutine read_array

    integer(c_size_t) function bytes_of(elements)
        ELEMENT, intent(in) :: elements(..)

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

end module MODULE_NAME
#undef MODULE_NAME
#undef ELEMENT
#undef FAMILY
