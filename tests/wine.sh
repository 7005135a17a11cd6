#!/usr/bin/env bash
# Run this checkout's tests on a Windows Python under Wine. The arguments go to pytest.
#
# Needs uv, micromamba, and Debian's wine, wine64 and binutils-mingw-w64-x86-64.
# The Python and the Wine prefix are kept in $OKF_WINE_DIR; delete that folder to start afresh.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(realpath -m "${OKF_WINE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/okf-wine}")
python="$folder/python"
version=3.12

export WINEPREFIX="$folder/prefix"
export WINEDEBUG=-all
# Wine is not to fetch Mono or Gecko, nor to wait in its debugger after a crash.
export WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe="

install_python() {
  rm -rf "$python"
  CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --prefix "$python" --platform win-64 \
    --override-channels --channel conda-forge "python=$version"
  # micromamba puts pip where Linux would, and Wine cannot tell that `lib` from `Lib`.
  rm -rf "${python:?}/lib"
  # Its queries do not work under Wine, and the `platform` module does without it.
  rm "$python/DLLs/_wmi.pyd"
  # Wine 8 aborts on this call, and `shutil` does without it.
  echo 'import _winapi; del _winapi.CopyFile2' >"$python/Lib/sitecustomize.py"
}

# Wheels written in Rust take random numbers from this library, which Wine 8 lacks.
build_bcryptprimitives() {
  printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$folder/bcryptprimitives.def"
  x86_64-w64-mingw32-ld --shared --entry 0 -o "$python/bcryptprimitives.dll" "$folder/bcryptprimitives.def"
}

if [ ! -e "$folder/ready" ]; then
  mkdir -p "$folder"
  install_python
  build_bcryptprimitives
  wineboot --init
  wineserver --wait
  touch "$folder/ready"
fi

uv export --quiet --frozen --all-extras --no-emit-project |
  uv pip sync --quiet --python-platform x86_64-pc-windows-msvc --python-version "$version" \
    --target "$python/Lib/site-packages" -

# Wine shows the root folder as drive Z.
export PYTHONPATH="Z:$PWD"
export WINEPATH="Z:$python/Library/bin${WINEPATH:+;$WINEPATH}"
# Each of the tests' many processes would otherwise compile every dependency again.
unset PYTHONDONTWRITEBYTECODE
# Wine says that it has made a symbolic link, and makes none.
export HF_HUB_DISABLE_SYMLINKS=1
# Use Microsoft's C runtime, which came with Python, in place of Wine's incomplete one.
WINEDLLOVERRIDES+=";ucrtbase=n"

# Python under Wine needs pipes as its standard streams.
true | wine "$python/python.exe" -m pytest -p no:cacheprovider "$@" 2>&1 | cat
