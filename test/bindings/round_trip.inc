! Each rank of the type ELEMENT goes from a pointer to the device, to a mirror and back.
    block
        ELEMENT, pointer :: p1(:), &
            p2(:, :), &
            p3(:, :, :), &
            p4(:, :, :, :), &
            p5(:, :, :, :, :), &
            p6(:, :, :, :, :, :), &
            p7(:, :, :, :, :, :, :)
        ELEMENT :: sent(216)
        type(cistern_array) :: first, second, third
        integer :: at

        sent = [(SAMPLE, at = 1, 216)]
#define P p1
#include "one_rank.inc"
#define P p2
#include "one_rank.inc"
#define P p3
#include "one_rank.inc"
#define P p4
#include "one_rank.inc"
#define P p5
#include "one_rank.inc"
#define P p6
#include "one_rank.inc"
#define P p7
#include "one_rank.inc"
    end block
#undef ELEMENT
#undef SAMPLE
