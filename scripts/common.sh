# What the scripts share. It changes to the top of the repository.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# A login node has many cores, and other users.
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(($(nproc) < 8 ? $(nproc) : 8))}

heading() { printf '\n== %s (%d:%02d)\n' "$1" $((SECONDS / 60)) $((SECONDS % 60)) >&2; }

# configure FOLDER CMAKE_ARGUMENT...
# Each part is compiled as one file, since most of the time goes into the headers they share.
configure() {
    local generator=()
    if [[ ! -e $1/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
    if ! command -v cmake >/dev/null; then
        echo "error: there is no cmake on the PATH; see docs/install.md" >&2
        return 1
    fi
    cmake -S . -B "$1" "${generator[@]}" --log-level=NOTICE \
        -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 "${@:2}" >&2
}

# compile FOLDER [--target TARGET...]
compile() { cmake --build "$1" --parallel "$jobs" "${@:2}" >&2; }

# The first Python that has these modules.
find_python() {
    local python
    for python in "${PYTHON:-python3}" /usr/bin/python3; do
        if "$python" -c "import $1" 2>/dev/null; then echo "$python" && return; fi
    done
    echo "error: no Python here can import $1; install them, or set PYTHON" >&2
    return 1
}

# unit_tests FOLDER CATCH_ARGUMENT...: runs each part's tests, and prints how many there were.
unit_tests() {
    local program log status=0
    for program in "$1"/tests/test_*; do
        [[ -f $program && -x $program ]] || continue
        log=$program.log
        if timeout 15m "$program" --warn NoAssertions "${@:2}" >"$log" 2>&1 && grep -q '^All tests passed' "$log"; then
            printf '%-16s %s\n' "${program##*/}" "$(grep '^All tests passed' "$log")"
        else
            cat "$log"
            echo "FAILED: $program"
            status=1
        fi
    done
    cat "$1"/tests/test_*.log |
        awk '/^All tests passed/ { sum += $7 } END { print sum + 0 " unit tests passed"; exit sum == 0 }' || status=1
    return "$status"
}
