#!/usr/bin/env bash
# build_root.sh CHECKOUT KIND...
# Runs `./bootstrap dist KIND...` in a Debian 12 of its own, and writes a tar of the release's files
# to standard output. It needs root and debootstrap, and changes nothing outside its cache.
set -euo pipefail
umask 022
export PATH=$PATH:/usr/sbin:/sbin
checkout=$(realpath "${1:?usage: build_root.sh CHECKOUT KIND...}")
cache=/var/cache/mlstack-build
root=$cache/root

fail() {
  printf 'bootstrap: error: %s\n' "$*" >&2
  exit 2
}

make_root() {
  local architecture mirror
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) fail "mlstack has no release for $(uname -m)" ;;
  esac
  command -v debootstrap >/dev/null || fail "install debootstrap, and run this again"
  echo "bootstrap: making the build root" >&2
  rm -rf --one-file-system "$root.new"
  # On a distro without Debian's keys, debootstrap uses https for its own mirror. It would take
  # another mirror's files unchecked.
  local options=("--arch=$architecture" --variant=minbase)
  [[ ${MLSTACK_DEBIAN_MIRROR:-} != http:* ]] || options+=(--force-check-gpg)
  if ! unshare --mount debootstrap "${options[@]}" bookworm "$root.new" \
    ${MLSTACK_DEBIAN_MIRROR:+"$MLSTACK_DEBIAN_MIRROR"} >"$cache/debootstrap.log" 2>&1; then
    tail -n 5 "$cache/debootstrap.log" >&2
    fail "debootstrap failed; its log is $cache/debootstrap.log. If it met an unknown key, update" \
      "or remove this distro's copy of Debian's keyring. MLSTACK_DEBIAN_MIRROR names another mirror"
  fi
  read -r _ mirror _ <"$root.new/etc/apt/sources.list"
  # The root has none of this machine's CAs, and apt checks signatures.
  [ -n "${MLSTACK_DEBIAN_MIRROR:-}" ] || mirror=${mirror/#https:/http:}
  printf 'deb %s main\n' "$mirror bookworm" "${mirror%/}-security bookworm-security" \
    >"$root.new/etc/apt/sources.list"
  echo force-unsafe-io >"$root.new/etc/dpkg/dpkg.cfg.d/no-sync"
  printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root.new/usr/sbin/policy-rc.d"
  mv "$root.new" "$root"
}

# Runs a command in the root, where the checkout is /src and cannot be changed. Each checkout has a
# build folder of its own. The mounts and any stray process end with the command.
in_root() {
  local name variables=(PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8)
  for name in {http,https,no}_proxy TERM SOURCE_DATE_EPOCH DEB{FULLNAME,EMAIL} \
    MLSTACK_DEBIAN_11_MIRROR; do
    [ -z "${!name:-}" ] || variables+=("$name=${!name}")
  done
  # shellcheck disable=SC2016  # The inner shell expands these.
  unshare --mount --pid --fork --kill-child sh -ec '
    root=$1 checkout=$2 build=$3 && shift 3
    mount --bind -o ro "$checkout" "$root/src"
    mount --bind "$build" "$root/src/build"
    mount --rbind /dev "$root/dev"
    mount -t proc proc "$root/proc"
    exec chroot "$root" /usr/bin/env -i "$@"' - "$root" "$checkout" "$build" "${variables[@]}" "$@"
}

# The root holds set-id programs that get updates only when it is used.
install -d -m 700 $cache
exec 9>$cache/lock
flock 9
[ -d $root ] || make_root
build=$cache/build-$(sha256sum <<<"$checkout" | head -c 12)
mkdir -p "$build" $root/src
for file in /etc/resolv.conf /etc/hosts; do
  [ ! -e $file ] || cp --dereference --remove-destination $file $root$file
done

# A release links OpenSSL and others statically, so it must be built with their latest fixes.
in_root sh -c 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get upgrade -y -qq' \
  >$cache/upgrade.log 2>&1 </dev/null ||
  echo "bootstrap: going on without the build root's updates: see $cache/upgrade.log" >&2
in_root /src/bootstrap dist "${@:2}" </dev/null | sed 's,.*/,,' >$cache/files
tar -c -C "$build" --files-from=$cache/files
