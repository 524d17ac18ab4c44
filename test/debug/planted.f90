! A leak for sites_test.sh.
program planted
    use, intrinsic :: iso_fortran_env, only: real64
    use cistern
    implicit none(type, external)
    type(cistern_pool) :: pool
    integer :: step

    call cistern_open(pool, "os")
    do step = 1, 5
        call advance() ! planted: called from planted
    end do
    print "(a)", "finished"

contains

    subroutine advance()
        real(real64), pointer :: flux(:), work(:)

        call cistern_allocate(work, pool, [1000])
        call cistern_allocate(flux, pool, [1000]) ! planted: in 5 blocks from advance
        call cistern_deallocate(work)
    end subroutine advance

end program planted
