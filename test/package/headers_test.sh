#!/usr/bin/env bash
# Each public header compiles alone, twice over, as C++17 and (unless it is a .hpp) as C11.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
shopt -s globstar failglob
cd "$SOURCE/include"

flags=(-fsyntax-only -I . -Wall -Wextra -Wshadow -Wconversion -Wundef -pedantic-errors -Werror)
for header in cistern/**/*.h*; do
    [[ $header =~ /(thrust|cccl|rmm|kokkos)\.hpp ]] && continue # they need their libraries' headers
    echo "$header"
    # The typedef is there because C forbids an empty file.
    printf '#include <%s>\n' "$header" "$header" >"$scratch/source"
    echo 'typedef int not_empty;' >>"$scratch/source"
    "$CXX" "${flags[@]}" -std=c++17 -x c++ "$scratch/source"
    [[ $header == *.hpp ]] || "$CC" "${flags[@]}" -std=c11 -Wstrict-prototypes -x c "$scratch/source"
done
