! A device pointer in OpenACC's and OpenMP's clauses. With no offloading, the loops run on the host.
program directives
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
    use, intrinsic :: iso_fortran_env, only: real64
    use cistern
    implicit none(type, external)
    integer, parameter :: n = 100
    type(cistern_pool) :: pool
    type(cistern_array) :: array
    real(real64), pointer :: p(:)
    real(real64) :: back(0:n)

    call cistern_open(pool, "os")
    call cistern_allocate(array, pool, 0.0_real64, [n], lower=[0])
    call cistern_device_pointer(p, array)
    call count_up(p)
    call double(p)
    call set_first(cistern_device_address(array))
    call cistern_deep_copy(back, array)
    if (nint(sum(back)) /= n*(n + 1) + 7) error stop "the sum is wrong"
    call cistern_deallocate(array)
    call cistern_close(pool)

contains

    subroutine count_up(u)
        real(real64), intent(out) :: u(0:n)
        integer :: i

        !$acc parallel loop deviceptr(u)
        do i = 0, n
            u(i) = i
        end do
    end subroutine count_up

    subroutine double(u)
        real(real64), intent(inout) :: u(0:n)
        integer :: i

        ! Flang 19 crashes, on most runs, where a combined construct has this clause.
        !$omp target has_device_addr(u)
        !$omp teams distribute parallel do
        do i = 0, n
            u(i) = 2*u(i)
        end do
        !$omp end target
    end subroutine double

    subroutine set_first(address)
        type(c_ptr), intent(in) :: address

        !$omp target is_device_ptr(address)
        block
            real(real64), pointer :: first

            call c_f_pointer(address, first)
            first = 7
        end block
        !$omp end target
    end subroutine set_first

end program directives
