#!/usr/bin/env bash
# Cross-builds the core, kernel and simulator tests for arm64 and runs them under QEMU, on Debian.
# `./dev arm64` installs the tools. The arguments go to ctest.
set -euo pipefail
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.."

export RANKWISE_ARM64_ROOT=${XDG_CACHE_HOME:-$HOME/.cache}/rankwise/arm64
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
export LD_LIBRARY_PATH=$RANKWISE_ARM64_ROOT/usr/lib/aarch64-linux-gnu
tests=(core faults kernels search simulator)

# Unpacked rather than installed, so that the machine gains no second architecture.
fetch_libraries() {
  local root=$RANKWISE_ARM64_ROOT
  [[ ! -f $root/complete ]] || return 0
  mkdir -p "$root/lists/partial"
  local apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64
    "-oDir::State::Lists=$root/lists" "-oDir::Cache=$root/lists" -oAPT::Sandbox::User=root)
  "${apt[@]}" update
  local boost
  boost=$(dpkg-query -W -f='${Depends}' libboost-context-dev | grep -oE '[0-9]+\.[0-9]+' | head -1)
  (
    cd "$root"
    "${apt[@]}" download libfmt-dev "$(dpkg-query -W -f='${Depends}' libfmt-dev | cut -d' ' -f1)" \
      "libboost$boost-dev" "libboost-context$boost-dev" "libboost-context$boost.0"
    for package in *.deb; do dpkg -x "$package" .; done
    touch complete
  )
}

# The tests start arm64 programs, which the kernel must hand to QEMU. It is told so in a namespace,
# which leaves the machine as it was. A static QEMU ignores the LD_PRELOAD that is meant for them.
register_qemu() {
  local folder=$RANKWISE_ARM64_ROOT/binfmt
  local magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
  local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  mkdir -p "$folder"
  mount -t binfmt_misc none "$folder" &&
    printf '%s' ":arm64:M::$magic:$mask:$(command -v qemu-aarch64-static):" >"$folder/register"
}

if [[ ${1-} == --in-namespace ]]; then
  register_qemu
  (($# == 1)) || exec "${@:2}"
  exit
fi

in_namespace=(unshare --user --map-root-user --mount tests/arm64/run.sh --in-namespace)
if ! "${in_namespace[@]}" 2>/dev/null; then
  echo "skipped: running arm64 programs needs user namespaces and Linux 6.7 or later"
  exit 0
fi
fetch_libraries
cmake --preset arm64 >/dev/null
cmake --build --preset arm64 --target rankwise_product "${tests[@]/%/_test}"
"${in_namespace[@]}" ctest --preset arm64 -R "^($(IFS='|' && echo "${tests[*]}"))\$" "$@"
