# What the scripts in this folder share. Their first argument names a file here, PLATFORM.sh, with:
#   set_up    a function that fetches the platform's compiler and its Python
#   compiler  an array of the variables with which setup.py builds for the platform
#   options   an array of further options for build_ext, if it needs any
#   after_build   a function that builds what its tests need, if they need anything
# A platform that can be run also has:
#   python        the folder of its Python
#   libraries     the folder of the x86-64 libraries that qemu loads
#   emulator      the name that tests/helpers/lacks.py knows the emulator by
#   start_python  a function that starts its Python, inside platforms/emulate
set -euo pipefail
shopt -s inherit_errexit
cd -P "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE  # Compiling at each start is very slow under an emulator.

platform=${1-}
if [ "$platform" = common ] || [ ! -f "platforms/$platform.sh" ]; then
    echo "$0: the first argument is a platform: windows, x86-64, macos, musl or clang" >&2
    exit 2
fi
shift

# Nothing in $tools depends on the checkout. To share one, make build/platforms a link to it.
tools=$(realpath -m build/platforms)
version=${PLATFORM_PYTHON:-3.14}  # On all platforms but x86-64.
host_python=$tools/host-$version/bin/python
built=$PWD/build/for-$platform
flags="${OPTIMIZE:--O0} -Wall -Werror -fwrapv -DNDEBUG"
options=()
mkdir -p "$tools" "$built"

# Calls a function that fills the folder $tools/NAME, unless that very function has already done so.
once() {
    local folder=$tools/$1 recipe
    recipe=$(declare -f "$2" && echo "${@:3}")
    (
        flock 8
        [ "$(cat "$folder.recipe" 2>/dev/null)" != "$recipe" ] || exit 0
        echo "setting up $folder" >&2
        rm -rf "$folder" "$folder.recipe"
        trap 'cat "$folder.log" >&7' EXIT
        "$2" "$folder" "${@:3}" </dev/null >"$folder.log" 2>&1
        trap - EXIT
        echo "$recipe" >"$folder.recipe"
    ) 7>&2 8>"$folder.lock"
}

debian_packages() {
    [ "$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ] || return 0
    echo "installing $*" >&2
    DEBIAN_FRONTEND=noninteractive flock "$tools/apt.lock" sh -c \
        'apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@"' sh "$@" \
        </dev/null >/dev/null
}

conda_packages() {
    micromamba create -y -c conda-forge -p "$@"
}

pip() {
    "$host_python" -m pip --quiet --disable-pip-version-check "$@"
}

# Runs setup.py with the platform's compiler.
setup_py() {
    env -u CPPFLAGS -u LDFLAGS "${compiler[@]}" "$host_python" setup.py --quiet "$@" </dev/null 2>&1 |
        sed '/no previously-included/d' >&2
}

# The requirements in one of pyproject.toml's dependency groups.
group() {
    "$host_python" -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["dependency-groups"][sys.argv[1]])' "$1" <pyproject.toml
}

# The native Python that runs setup.py. Windows has the same version, and so can use its bytecode.
set_up_host() {
    conda_packages "$1" "python=$version" pip
    pip install --group build
}

# Debian's packages for x86-64, unpacked and not installed.
unpack_amd64() {
    local root=$1 package link
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    local apt=(apt-get -qq -oAPT::Architecture=amd64 -oAPT::Architectures=amd64 -oDebug::NoLocking=1
        -oDir::State::{lists="$root/apt/lists",status="$root/apt/status"} -oDir::Cache="$root/apt")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "${@:2}"
    for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
    rm -r "$root/apt"
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
}

source "platforms/$platform.sh"
