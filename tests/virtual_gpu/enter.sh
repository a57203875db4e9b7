#!/bin/sh
# Usage: unshare --mount enter.sh ETC_LAYER LIB_LAYER SYSROOT COMMAND...
#
# Runs a command with the virtual GPU's driver loaded. The first two folders are laid over /etc and
# /usr/lib. The sysroot's sys and GPU nodes become the real ones, as they do in a worker's sandbox.
# LIB_LAYER and SYSROOT may be empty.
set -eu
etc_layer=$1 lib_layer=$2 sysroot=$3
shift 3

[ -z "$lib_layer" ] || mount -t overlay overlay -o "lowerdir=$lib_layer:/usr/lib" /usr/lib
if [ -n "$sysroot" ]; then
  mkdir -p "$sysroot/dev/shm"
  for node in null zero urandom; do
    touch "$sysroot/dev/$node"
    mount --bind "/dev/$node" "$sysroot/dev/$node"
  done
  mount --bind /dev/shm "$sysroot/dev/shm"
  mount --rbind "$sysroot/dev" /dev
  mount --bind "$sysroot/sys" /sys
fi
mount -t overlay overlay -o "lowerdir=$etc_layer:/etc" /etc
exec "$@"
