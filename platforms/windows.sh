# Windows for x86-64: conda-forge's CPython under Wine under qemu, and modules built by mingw.
python=$tools/windows-$version
site=$python/Lib/site-packages
libraries=$tools/wine
emulator=wine
mingw=x86_64-w64-mingw32-gcc-win32
compiler=(
    _PYTHON_HOST_PLATFORM=win-amd64
    SETUPTOOLS_EXT_SUFFIX=".cp${version/./}-win_amd64.pyd"
    CC="$mingw -specs=$python/ucrt.specs -D_UCRT"
    CFLAGS="$flags -I$python/include"
    LDSHARED="$mingw -specs=$python/ucrt.specs -shared"
)
options=(--library-dirs "$python/libs" --libraries "python${version/./}")

export WINEPREFIX=$tools/wine-prefix
export WINELOADER=$libraries/usr/lib/wine/wine64 WINESERVER=$libraries/usr/lib/wine/wineserver64
export WINEDEBUG=${WINEDEBUG:--all}
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='

set_up() {
    debian_packages qemu-user iproute2 gcc-mingw-w64-x86-64-win32
    once wine set_up_wine
    once wine-prefix set_up_prefix
    once "windows-$version" set_up_python $(group test) colorama
}

set_up_wine() {
    unpack_amd64 "$1" wine64 wine
    # What the packages would have done as they were installed.
    ln -sf wineserver64 "$1/usr/lib/wine/wineserver"
    local zlib=$1/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll
    cp "$1/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$zlib"
    { printf 'Wine builtin DLL' && head -c 16 /dev/zero; } | dd of="$zlib" bs=1 seek=64 conv=notrunc
}

set_up_prefix() {
    platforms/emulate "$libraries" sh -ec '
        "$WINELOADER" wineboot --init
        "$WINELOADER" reg add "HKCU\Software\Wine" /v Version /d win10 /f
        "$WINESERVER" --wait'
    # Modules that are written in Rust need this DLL, which Wine 8.0 lacks.
    "$mingw" -shared -xc - -o "$1/drive_c/windows/system32/bcryptprimitives.dll" <<'C'
#include <windows.h>
#include <ntsecapi.h>
BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
C
}

set_up_python() {
    conda_packages "$1" --platform win-64 "python=$version"
    rm -rf "${1:?}/lib"  # It differs from Lib only in case.
    rm "$1/DLLs/_wmi.pyd"  # It crashes Wine 8.0, and `platform` does without it.
    pip install --target "$site" --platform win_amd64 --only-binary :all: --no-compile "${@:2}"
    echo ../../../package >"$site/wakeloop.pth"
    # Wine 8.0 aborts in this function, and `shutil` does without it.
    echo 'import _winapi; del _winapi.CopyFile2' >"$site/wine.pth"
    "$host_python" -m compileall -q -j0 "$1/Lib"
    # Debian's mingw links msvcrt, and CPython uses the UCRT.
    "$mingw" -dumpspecs | sed 's/-lmsvcrt/-lucrt/g' >"$1/ucrt.specs"
    # The README's commands use a venv, whose python.exe is a launcher with a process id of its own.
    install -D "$1/Lib/venv/scripts/nt/venvlauncher.exe" "$1/venv/Scripts/python.exe"
    printf 'home = Z:%s\ninclude-system-site-packages = true\n' "${1//\//\\}" >"$1/venv/pyvenv.cfg"
}

# No compiler runs under Wine, so the tests of the C interface get their extension from here.
after_build() {
    "$mingw" -specs="$python/ucrt.specs" -D_UCRT -shared -Wall -Wextra -Werror \
        -Isrc/wakeloop/native/include -isystem "$python/include" tests/native/probe.c \
        -L"$python/libs" -lpython"${version/./}" -o "$built/probe.pyd"
}

start_python() {
    # Each run gets a throwaway prefix, and so a Wine server of its own.
    local scratch=$tools/package/.wine
    mkdir -p "$scratch"/{changes,work,prefix}
    mount -t overlay prefix "$scratch/prefix" \
        -o "userxattr,lowerdir=$WINEPREFIX,upperdir=$scratch/changes,workdir=$scratch/work"
    WINEPREFIX=$scratch/prefix
    # Under qemu, / is $QEMU_LD_PREFIX. Unless that is also drive Z:, no path has a drive.
    QEMU_LD_PREFIX=$scratch/root
    for folder in $(find / -mindepth 1 -maxdepth 1 -type d) "$libraries"/{etc,lib,lib64,usr}; do
        mount --mkdir --rbind "$folder" "$QEMU_LD_PREFIX/${folder##*/}"
    done
    ln -sfn "$QEMU_LD_PREFIX" "$WINEPREFIX/dosdevices/z:"

    # Under Wine, Python cannot start with a Unix file as a standard stream. It can with a pipe.
    local relays=() status=0
    if [ -f /dev/stdin ]; then exec < <(cat); fi
    if [ -f /dev/stdout ]; then
        if [ /dev/stdout -ef /dev/stderr ]; then exec > >(cat) 2>&1; else exec > >(cat); fi
        relays+=($!)
    fi
    if [ -f /dev/stderr ]; then exec 2> >(cat >&2) && relays+=($!); fi
    "$WINELOADER" "$python/venv/Scripts/python.exe" "$@" || status=$?
    "$WINESERVER" --kill || true  # Wine's other processes hold the pipes open.
    exec >&- 2>&-
    [ ${#relays[@]} = 0 ] || wait "${relays[@]}"
    return "$status"
}
