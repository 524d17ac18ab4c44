# shellcheck shell=bash
# Describing the C headers' ABI, and comparing two descriptions. The caller sets $scratch.
: "${scratch:=}"
export LC_ALL=C

# Every C header of the include folder $1 as one file, with no comments.
flatten_headers() {
    printf '#include <%s.h>\n' stddef stdint
    (cd "$1" && printf '#include <%s>\n' cistern/*.h cistern/plugin/*.h) |
        gcc -E -dD -I "$1" -x c - |
        awk -v own="\"$1/" '
            /^# [0-9]+ "/ { is_own = index($0, own); next }
            is_own && NF && !(/^#define/ && NF == 2)'
}

# A library's debug information has only the types that it uses, and its private ones too. So what is
# described is a probe, with a variable for each function and type, and an enumerator for each constant.
write_probe() {
    local flat
    flat=$(flatten_headers "$1")
    echo "$flat"
    grep -v '^#' <<<"$flat" | grep -oP '\bcistern_\w+(?=\((?!\*))' | sort -u |
        sed 's/.*/__typeof__(&) *function_&;/'
    grep -oP '\b(struct|enum) cistern_\w+(?= \{)' <<<"$flat" | sed -E 's/.* (.*)/& *type_\1;/'
    echo 'enum constants {'
    grep -oP '^#define \K(?!CISTERN_VERSION_)\w+(?= (UINT\d+_C)?\(?-?\d)' <<<"$flat" |
        sed 's/.*/VALUE_OF_& = &,/'
    echo '} constants;'
}

describe_headers() {
    write_probe "$1" >"$scratch/probe.c"
    gcc -g -shared -fPIC -nostdlib -o "$scratch/probe.so" "$scratch/probe.c"
    abidw --no-architecture --no-corpus-path --no-comp-dir-path --short-locs --no-show-locs \
        --no-elf-needed --type-id-style hash "$scratch/probe.so" |
        sed -E "s/^ +| (visibility='default'|access='public'|mangled-name='\w+')//g"
}

# The description $2, less the growth that $1 allows: new enumerators, and members past the old end
# of a struct that starts with its size. One in the old padding stays, since no size tells of it.
# abidiff's own suppressions would hide every other change to a struct that has grown.
without_growth() {
    awk -F "'" '
        FNR == NR {
            if (/^<class-decl .*size-in-bits/) bits[struct = $2] = $4
            if (/^<var-decl name=.struct_size. /) can_grow[struct] = 1
            if (/^<enum-decl /) enums[$2] = 1
            if (/^<enumerator /) enumerators[$2] = 1
            next
        }
        /^<class-decl / {
            end = $2 in can_grow && $4 + 0 > bits[$2] + 0 ? bits[$2] + 0 : 0
            if (end) sub(/size-in-bits=.[0-9]+/, "size-in-bits=" FS end)
        }
        /^<enum-decl / { is_old = $2 in enums }
        /^<enumerator / && is_old && !($2 in enumerators) { next }
        /^<data-member / { is_new = end && $2 + 0 >= end }
        !is_new
        /^<\/data-member/ { is_new = 0 }' "$1" "$2"
}

# Fails, with a report, unless the description $2 keeps all that $1 has. abidiff overlooks an
# enumerator that takes another's value, so those are compared as text too.
compare_descriptions() {
    local is_kept=true
    without_growth "$1" "$2" >"$scratch/kept.abi"
    abidiff --no-default-suppression --no-added-syms --harmless "$1" "$scratch/kept.abi" \
        >"$scratch/report" || is_kept=false
    grep '^<enumerator ' "$1" | grep -vFxf "$2" >>"$scratch/report" && is_kept=false
    $is_kept && return
    cat "$scratch/report"
    return 1
}
