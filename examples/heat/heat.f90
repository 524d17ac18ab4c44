! The heat equation on a square plate with one hot edge. Fortran owns the arrays, and a C++ kernel
! takes the steps.
!     heat device|mirrored|managed [SPEC [CELLS [STEPS]]]
program heat
    use, intrinsic :: iso_c_binding, only: c_double, c_int, c_ptr
    use cistern
    implicit none(type, external)

    interface
        integer(c_int) function heat_step(next, now, rate, stream) bind(C)
            import
            implicit none
            type(c_ptr), value :: next, now, stream
            real(c_double), value :: rate
        end function heat_step
    end interface

    real(c_double), parameter :: rate = 0.2_c_double
    character(:), allocatable :: mode, spec, text
    type(cistern_pool) :: pool
    type(cistern_stream) :: stream
    type(cistern_array) :: plates(0:1)
    real(c_double), allocatable, target :: plate(:, :)
    real(c_double), allocatable :: expected(:, :)
    real(c_double), pointer :: host(:, :)
    integer :: n, steps, step

    mode = argument(1, "mirrored")
    spec = argument(2, "auto")
    text = argument(3, "256")//" "//argument(4, "200")
    read (text, *) n, steps
    if (all(mode /= ["device  ", "mirrored", "managed "])) error stop "no such mode: "//mode
    call cistern_open(pool, spec)
    if (cistern_memory_of(pool) == cistern_memory_device .and. mode == "managed") then
        call cistern_close(pool)
        call cistern_open(pool, spec//",memory=managed")
    end if
    call cistern_create_stream(stream, pool)

    ! Cells 0 and n + 1 are the edges.
    do step = 0, 1
        call cistern_allocate(plates(step), pool, 0.0_c_double, [n + 1, n + 1], lower=[0, 0], &
                              mirrored=mode == "mirrored")
    end do

    if (mode == "device") then
        allocate (plate(0:n + 1, 0:n + 1))
        call start(plate)
        call cistern_deep_copy(plates(0), plate)
    else
        call cistern_host_pointer(host, plates(0))
        call start(host)
        call cistern_modify(plates(0), cistern_host)
        call cistern_sync(plates(0), cistern_device)
        call cistern_prefetch(plates(0), cistern_device, stream)
    end if
    call cistern_deep_copy(plates(1), plates(0), stream)

    do step = 1, steps
        if (heat_step(plates(mod(step, 2))%handle, plates(mod(step - 1, 2))%handle, rate, &
                      stream%handle) /= 0) error stop "the kernel failed"
    end do

    associate (last => plates(mod(steps, 2)))
        if (mode == "device") then
            call cistern_deep_copy(plate, last, stream)
            host => plate
        else
            call cistern_sync(last, cistern_host, stream)
            call cistern_host_pointer(host, last)
        end if
    end associate

    call solve_on_the_cpu(expected)
    print "(2a, f9.5, a, es9.2)", mode, ": mean temperature", sum(host(1:n, 1:n))/n/n, &
        ", largest difference from the CPU", maxval(abs(host - expected))
    if (.not. all(abs(host - expected) < 1.0e-10_c_double)) error stop "the results differ"

    call cistern_deallocate(plates(0))
    call cistern_deallocate(plates(1))
    call cistern_destroy_stream(stream)
    call cistern_close(pool)
    deallocate (mode, spec, text, expected)
    if (allocated(plate)) deallocate (plate)

contains

    subroutine start(cells)
        real(c_double), intent(out) :: cells(0:, 0:)

        cells = 0
        cells(0, :) = 100
        cells(n/4:n/2, n/8:n/4) = 50
    end subroutine start

    subroutine solve_on_the_cpu(u)
        real(c_double), allocatable, intent(out) :: u(:, :)
        integer :: taken

        allocate (u(0:n + 1, 0:n + 1))
        call start(u)
        do taken = 1, steps
            u(1:n, 1:n) = u(1:n, 1:n) + rate*(u(0:n - 1, 1:n) + u(2:n + 1, 1:n) + u(1:n, 0:n - 1) &
                                              + u(1:n, 2:n + 1) - 4*u(1:n, 1:n))
        end do
    end subroutine solve_on_the_cpu

    function argument(place, usual)
        integer, intent(in) :: place
        character(*), intent(in) :: usual
        character(:), allocatable :: argument
        character(1024) :: given

        call get_command_argument(place, given)
        argument = trim(given)
        if (argument == "") argument = usual
    end function argument

end program heat
