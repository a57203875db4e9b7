#!/usr/bin/env bash
# notices.sh FOLDER LIBRARIES ARCHIVE...
# Fills FOLDER with the copyright notices of all the other people's code in a release. LIBRARIES is
# the folder of libraries.sh, and the archives are the static libraries that the programs link.
set -euo pipefail
folder=$1 libraries=$2

# Prints the packages of this machine that put code into the programs.
packages() {
  local archive
  for archive in "$@" "$(g++ -print-file-name=libstdc++.a)"; do
    [[ $archive == "$libraries"/* ]] || dpkg-query --search "$(realpath "$archive")" | cut -d: -f1
  done
  # Header-only libraries, the Python modules in the client, glibc's start-up code, and bwrap's libcap.
  printf '%s\n' libcli11-dev libtomlplusplus-dev nlohmann-json3-dev python3-{packaging,tomli,yaml} \
    libc6-dev libcap-dev
}

rm -rf "$folder"
mkdir -p "$folder/common-licenses"
{
  for package in $(packages "${@:3}" | sort -u); do
    read -r name version < <(dpkg-query -W -f='${source:Package} ${source:Version}\n' "$package")
    cp "/usr/share/doc/$package/copyright" "$folder/$name.copyright"
    [ "$name" != glibc ] || version=$(<"$libraries/old/version")
    echo "$name $version"
  done
  for source in "$libraries"/sources/*; do
    cp "$source/copyright" "$folder/${source##*/}.copyright"
    echo "${source##*/} $(<"$source/version")"
  done
} | sort -u >"$folder/sources.txt"

cp -L /usr/share/common-licenses/* "$folder/common-licenses"
cat >"$folder/README" <<'END'
This release of mlstack holds code from the Debian source packages in sources.txt.
Debian's archive has the source of each, in the version given there. NAME.copyright
has the notices and terms of each. Where one refers to /usr/share/common-licenses,
the text is in the folder common-licenses here.
END
