! A device pointer in OpenACC's and OpenMP's clauses. With no offloading, the loops run on the host.
program directives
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
    call cistern_deep_copy(back, array)
    if (nint(sum(back)) /= n*(n + 1)) error stop "the sum is wrong"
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

        !$omp target teams distribute parallel do is_device_ptr(u)
        do i = 0, n
            u(i) = 2*u(i)
        end do
    end subroutine double

end program directives
