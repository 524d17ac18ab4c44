! One module for each type of element. Build tools read their names without expanding macros.
module cistern_of_logical
#define ELEMENT logical
#define FAMILY logical_element
#include "typed.inc"
end module cistern_of_logical

module cistern_of_bool
#define ELEMENT logical(c_bool)
#define FAMILY logical_element
#include "typed.inc"
end module cistern_of_bool

module cistern_of_int32
#define ELEMENT integer(int32)
#define FAMILY integer_element
#include "typed.inc"
end module cistern_of_int32

module cistern_of_int64
#define ELEMENT integer(int64)
#define FAMILY integer_element
#include "typed.inc"
end module cistern_of_int64

module cistern_of_real32
#define ELEMENT real(real32)
#define FAMILY real_element
#include "typed.inc"
end module cistern_of_real32

module cistern_of_real64
#define ELEMENT real(real64)
#define FAMILY real_element
#include "typed.inc"
end module cistern_of_real64

module cistern_of_complex32
#define ELEMENT complex(real32)
#define FAMILY complex_element
#include "typed.inc"
end module cistern_of_complex32

module cistern_of_complex64
#define ELEMENT complex(real64)
#define FAMILY complex_element
#include "typed.inc"
end module cistern_of_complex64
