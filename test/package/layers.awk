# Reads layers.txt, then lines of "USER includes HEADER" or "USER links SOURCE". Prints those that
# break its rules.
function row_of(path,    row, best) {
    for (row in rows) {
        if (index(path, row) == 1 && length(row) > length(best)) best = row
    }
    return best
}

function may_use(row, verb, target,    count, at, entries) {
    if (row == row_of(target)) return 1
    count = split(rows[row], entries)
    for (at = 1; at <= count; ++at) {
        if (sub(/^>/, "", entries[at])) {
            if (may_use(entries[at], verb, target)) return 1
        } else if (entries[at] == target || (verb == "links" && row_of(entries[at]) == row_of(target))) {
            return 1
        }
    }
    return 0
}

NR == FNR {
    if (/^#/ || NF == 0) next
    if (!/^ /) {
        row = $1
        $1 = ""
    }
    rows[row] = rows[row] " " $0
    next
}

row_of($1) == "" { print $1, "is in no layer"; next }
$3 ~ /\.\./ || !may_use(row_of($1), $2, $3) { print $1, $2, $3 }
