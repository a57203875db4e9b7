#!/usr/bin/env bash
# pack.sh BUILD OUTPUT KIND...
# Packs the finished build of a release as an archive, a deb or an rpm. Beside them it writes their
# checksums, and a release list for `mlstack-catalog sign --releases`. It prints the paths.
set -euo pipefail
shopt -s inherit_errexit
umask 022
packaging=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build_dir=$(realpath "${1:?usage: pack.sh BUILD OUTPUT KIND...}")
output_dir=$(realpath "$2")
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build_dir/CMakeCache.txt")
platform=linux-$(uname -m)
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(date +%s)}
# The tests turn the compression of the packages off.
level=${MLSTACK_COMPRESSION:-6}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Installs the build for a prefix, below a folder.
stage() {
  DESTDIR=$2 cmake --install "$build_dir" --prefix "$1" --strip >/dev/null
  rm -f "$build_dir/install_manifest.txt"
}

pack_archive() {
  local name=mlstack-$version-$platform
  stage /usr/local "$work/archive"
  mv "$work/archive/usr/local" "$work/$name"
  mv "$work"/archive/usr/share/* "$work/$name/share"
  tar -c -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
    "$name" | gzip -n >"$output_dir/$name.tar.gz"
  echo "$output_dir/$name.tar.gz"
}

pack_deb() {
  DPKG_DEB_COMPRESSOR_LEVEL=$level "$packaging/debian/build.sh" "$build_dir" "$output_dir"
}

pack_rpm() {
  local name
  stage /usr "$work/tree"
  rpmbuild -bb --quiet --define "_topdir $work/rpm" --define "_dbpath $work/rpm/database" \
    --define "mlstack_version $version" --define "mlstack_tree $work/tree" \
    --define "_binary_payload w$level.xzdio" "$packaging/rpm/mlstack.spec" >&2
  name=mlstack-$version-1.$(uname -m).rpm
  mv -f "$work"/rpm/RPMS/*/"$name" "$output_dir"
  echo "$output_dir/$name"
}

: >"$output_dir/SHA256SUMS"
echo "# Sign this list with: mlstack-catalog sign --releases" >"$output_dir/releases.toml"
for kind in "${@:3}"; do
  file=$("pack_$kind")
  read -r sha256 _ < <(sha256sum <"$file")
  echo "$sha256  ${file##*/}" >>"$output_dir/SHA256SUMS"
  printf '\n[release."%s".%s.%s]\nurl = "%s"\nsha256 = "%s"\n' \
    "$version" "$kind" "$platform" "${file##*/}" "$sha256" >>"$output_dir/releases.toml"
  echo "$file"
done
printf '%s\n' "$output_dir"/{SHA256SUMS,releases.toml}
