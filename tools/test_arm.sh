#!/bin/bash
# Run tests for 64-bit Arm under qemu-user, on Debian with that package installed:
#
#     tools/test_arm.sh tests/compiled tests/dsp/test_fft.py
#
# The first run unpacks Debian's arm64 Python and PyPI's aarch64 wheels into .venv-arm, and changes
# nothing else. Emulation is slow, so name the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/.venv-arm

if ! cmp -s pyproject.toml "$root/pyproject.toml"; then
    rm -rf "$root"
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"

    version=$(readlink "$root/usr/bin/python3" | tr -dc 0-9.)
    platforms=(--platform=manylinux{2014,_2_27,_2_28,_2_34}_aarch64)
    python3 -m pip install -q --no-compile --target "$root/site" --python-version "$version" \
        "${platforms[@]}" --only-binary=:all: . hypothesis psutil pytest

    # With -0, this script is sys.executable, so a test's subprocesses are emulated too.
    cat >"$root/python" <<END
#!/bin/sh
export PYTHONHOME='$root/usr' PYTHONPATH="\${PYTHONPATH:-$PWD}:$root/site"
exec qemu-aarch64 -cpu cortex-a72 -L '$root' -0 "\$0" '$root/usr/bin/python3' "\$@"
END
    chmod +x "$root/python"
    cp pyproject.toml "$root"
fi

export OPENBLAS_NUM_THREADS=1 PYTHONPATH=$PWD
"$root/python" -c 'import platform; print(platform.machine(), "Python", platform.python_version())'
exec "$root/python" -m pytest "$@"
