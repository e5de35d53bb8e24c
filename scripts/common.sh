# shellcheck shell=bash
# What the scripts share: installing packages, and building. Progress goes to standard error.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
build_folder=$root/build

build_packages=(ccache cmake g++ gcc libcli11-dev libfmt-dev libprotozero-dev libtomlplusplus-dev libxxhash-dev
  libzip-dev ninja-build nlohmann-json3-dev pkg-config zlib1g-dev)

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Installs those of the Debian packages named that are missing. On other systems the user has seen to that.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update --quiet=2 >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --quiet=2 --yes --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# Configures the build folder with the CMake options given. A folder that exists keeps its generator and its other options.
configure() {
  local generator=()
  install_packages "${build_packages[@]}"
  [[ -e $build_folder/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S "$root" -B "$build_folder" "${generator[@]}" "$@" >&2
}

# configure_sanitized NAME [OPTION...]: makes build/NAME the build folder, for Clang and its sanitizers. The stand-in for
# the CUDA driver switches stacks, which AddressSanitizer cannot follow, so the toolkit is left out.
configure_sanitized() {
  install_packages catch2 clang libclang-rt-dev libomp-dev lld
  build_folder=$root/build/$1
  configure -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None -DTJIT_SANITIZE=ON -DTJIT_TESTS=ON -DTJIT_MPI=OFF \
    -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON "${@:2}"
}

build() {
  cmake --build "$build_folder" --parallel "$(nproc)" "$@" >&2 </dev/null
}

# use_python NAME PACKAGE...: activates the virtual environment build/python/NAME, making it if it lacks those packages.
use_python() {
  local folder=$root/build/python/$1
  shift
  if [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]]; then
    install_packages python3-venv
    echo "Installing $* in $folder" >&2
    python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet "$@" >&2
    echo "$*" >"$folder/packages"
  fi
  export PATH=$folder/bin:$PATH
}
