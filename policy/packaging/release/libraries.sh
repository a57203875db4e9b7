#!/usr/bin/env bash
# Fills FOLDER with what a release links and Debian 12 does not have ready. Run it on Debian 12.
#   old/      Debian 11's glibc and libsystemd. Linking against them sets the release's floor.
#   lib/      static libraries. Debian has none of these, or only one that needs shared libraries.
#   bin/      bubblewrap, for machines that have none or an old one
#   sources/  the copyright file and the version of each Debian source package that was compiled
# apt downloads and verifies everything, from the mirrors that this machine's apt uses.
set -euo pipefail
mkdir -p "${1:?usage: libraries.sh FOLDER}"
folder=$(realpath "$1")
# When this machine gets a security update of one of the libraries, they are compiled again.
updated=(bubblewrap libcap-dev lib{curl4-openssl,isal,microhttpd,tomlplusplus,zip}-dev)
stamp=$(dpkg-query -W "${updated[@]}" | cat - "${BASH_SOURCE[0]}" | sha256sum)
[ "$stamp" != "$(cat "$folder/stamp" 2>/dev/null)" ] || exit 0

work=$folder/work
multiarch=$(gcc -print-multiarch)
old_libraries=$folder/old/usr/lib/$multiarch
export CFLAGS="-O2 -fPIE -ffunction-sections -fdata-sections -fstack-protector-strong"
CFLAGS+=" -D_FORTIFY_SOURCE=2 -ffile-prefix-map=$work/="
export CXXFLAGS=$CFLAGS PATH=/usr/lib/ccache:$PATH CCACHE_BASEDIR=$work
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS
# With these flags, CMake's checks do not find the functions that are newer than the floor.
link_to_old="--sysroot=$folder/old -B$old_libraries -L$old_libraries -L/usr/lib/$multiarch"

# Runs apt-get with lists of its own, so that it needs no root and leaves this machine's alone.
private_apt() {
  apt-get -qq -o "Dir::State::lists=$work/lists" -o "Dir::Etc::SourceList=$work/sources.list" \
    -o Dir::Etc::SourceParts=- -o Dir::State::status=/dev/null -o "Dir::Cache=$work" \
    -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" "$@"
}

# shellcheck disable=SC2016  # apt fills in these fields.
download() {
  local mirror
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n1)
  [ -n "$mirror" ] || { echo "apt knows no mirror of Debian: run apt-get update" && return 1; }
  {
    # These include the security updates.
    apt-get indextargets --format 'deb-src $(REPO_URI) $(CODENAME) main' 'Origin: Debian' |
      grep -E ' bookworm(-security|-updates)? '
    echo "deb-src $mirror trixie main"
  } | sort -u >sources.list
  private_apt update --error-on=any
  local name
  for name in bubblewrap curl libisal libmicrohttpd libzip prometheus-cpp; do
    unpack_source "$name" '^(bookworm|bookworm-security|bookworm-updates)/'
  done
  unpack_source sdbus-cpp '^trixie/'
  download_old_system "${MLSTACK_DEBIAN_11_MIRROR:-$mirror}"
}

# A release leaves the mirrors some time after its support ends. debootstrap knows where it goes.
download_old_system() {
  local mirror
  for mirror in "$1" $(sed -n 's/^default_mirror //p' /usr/share/debootstrap/scripts/etch); do
    echo "deb $mirror bullseye main" >sources.list
    if private_apt update --error-on=any && private_apt download libc6{,-dev} libsystemd0; then
      return
    fi
  done
  echo "Cannot download Debian 11's glibc. Name a mirror that has it in MLSTACK_DEBIAN_11_MIRROR."
  return 1
}

# Unpacks the newest version of a source package in the suites that match the pattern.
unpack_source() {
  local version newest=0
  for version in $(apt-cache -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" \
    -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- madison "$1" |
    awk -v suites="$2" '$6 ~ suites && $7 == "Sources" { print $3 }'); do
    dpkg --compare-versions "$version" le "$newest" || newest=$version
  done
  private_apt source --only-source --download-only "$1=$newest"
  dpkg-source --no-check --extract "$1"_*.dsc "$1"
  install -D -m 644 "$1/debian/copyright" "$folder/sources/$1/copyright"
  echo "$newest" >"$folder/sources/$1/version"
}

unpack_old_system() {
  local package link
  for package in *.deb; do dpkg-deb --extract "$package" "$folder/old"; done
  dpkg-deb --field libc6-dev_*.deb Version >"$folder/old/version"
  # An absolute link would lead to this machine's glibc.
  find "$folder/old" -lname '/*' | while read -r link; do
    ln -sfrn "$folder/old$(readlink "$link")" "$link"
  done
}

# The arguments are the source folder, the target to build, and options for CMake.
with_cmake() {
  LDFLAGS="$link_to_old -pthread" cmake -S "$1" -B "$1/built" -G Ninja -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX="$folder" "${@:3}"
  ninja -C "$1/built" "$2"
  find "$1/built" -name 'lib*.a' -exec cp -t "$folder/lib" {} +
}

compile() {
  mkdir "$folder/lib" "$folder/bin" "$folder/include"
  # Names are resolved by getaddrinfo, and so by the machine's own NSS modules.
  with_cmake curl libcurl -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DOPENSSL_USE_STATIC_LIBS=ON \
    -DZLIB_USE_STATIC_LIBS=ON -DCURL_USE_LIBSSH2=OFF -DCURL_USE_LIBPSL=OFF -DUSE_LIBIDN2=OFF \
    -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF \
    -DPICKY_COMPILER=OFF
  with_cmake libzip zip -DENABLE_{GNUTLS,MBEDTLS,OPENSSL,BZIP2,LZMA}=OFF \
    -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF
  with_cmake prometheus-cpp core -DENABLE_{PULL,PUSH,TESTING}=OFF -DUSE_THIRDPARTY_LIBRARIES=OFF
  # Ubuntu 20.04 has glibc 2.31 with systemd 245.
  CXXFLAGS="$CXXFLAGS -ULIBSYSTEMD_VERSION -DLIBSYSTEMD_VERSION=245" with_cmake sdbus-cpp sdbus-c++ -DSDBUSCPP_BUILD_DOCS=OFF
  cp -r sdbus-cpp/include/sdbus-c++ "$folder/include"

  make -C libisal -f Makefile.unx lib DEBUG= EXTRA_CFLAGS="$CFLAGS"
  cp libisal/bin/isa-l.a "$folder/lib/libisal.a"

  (cd libmicrohttpd && ./configure --disable-{shared,https,doc,examples,curl})
  make -C libmicrohttpd/src/microhttpd libmicrohttpd.la
  cp libmicrohttpd/src/microhttpd/.libs/libmicrohttpd.a "$folder/lib"

  # shellcheck disable=SC2086  # Each variable holds several flags.
  {
    # Without NDEBUG, some malformed TOML fails an assertion before the parser can refuse it.
    g++ -std=c++20 $CXXFLAGS -DNDEBUG -DTOML_HEADER_ONLY=0 -DTOML_IMPLEMENTATION -c -o toml.o \
      -x c++ /usr/include/toml++/toml.h
    ar rcs "$folder/lib/libtomlplusplus.a" toml.o

    echo "#define PACKAGE_STRING \"bubblewrap $(<"$folder/sources/bubblewrap/version")\"" \
      >bubblewrap/config.h
    (cd bubblewrap && gcc $CFLAGS -D_GNU_SOURCE -c ./*.c)
    gcc bubblewrap/*.o $link_to_old -Wl,-z,relro,-z,now -s -l:libcap.a -o "$folder/bin/bwrap"
  }
}

rm -rf "${folder:?}"/{stamp,work,old,lib,bin,include,sources}
mkdir -p "$work/lists/partial"
cd "$work"
echo "Compiling the libraries that a release links statically. This takes about two minutes." >&2
trap 'tail -n 30 "$work/log" >&2; echo "That failed. The whole log is $work/log" >&2' EXIT
(
  download
  unpack_old_system
  compile
) >log 2>&1
trap - EXIT
rm -rf "$work"
echo "$stamp" >"$folder/stamp"
