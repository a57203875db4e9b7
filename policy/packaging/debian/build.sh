#!/usr/bin/env bash
# Makes mlstack_VERSION_ARCH.deb from the finished build of a release, and prints its path.
set -euo pipefail
umask 022
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
build_dir=$(realpath "${1:?usage: build.sh BUILD_FOLDER [OUTPUT_FOLDER]}")
output_dir=$(realpath "${2:-$1}")

cache=$build_dir/CMakeCache.txt
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$cache")
name=${DEBFULLNAME:-mlstack project}
address=${DEBEMAIL:-mlstack@mlstack.invalid}
# As with dch, DEBEMAIL may hold a name too.
if [[ $address =~ ^(.*[^ ])\ *\<(.*)\>$ ]]; then
  name=${DEBFULLNAME:-${BASH_REMATCH[1]}} address=${BASH_REMATCH[2]}
fi

recommended_packages() {
  awk -v machine="$(uname -m)" '$1 == "run" || $1 == machine { print $2 }' "$here/../packages.txt"
}

# A security update of one of these reaches mlstack only through a new build.
built_using() { sed -E 's/ (.*)/ (= \1)/' "$build_dir/policy/packaging/notices/sources.txt"; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/mlstack"
cp -r "$here" "$work/mlstack/debian"
cd "$work/mlstack"
control=$(<debian/control)
printf '%s\n' "${control/@MAINTAINER@/"$name <$address>"}" >debian/control
cat >debian/changelog <<END
mlstack ($version) unstable; urgency=medium

  * Version $version. The history of its changes is in git.

 -- $name <$address>  $(date -R --date="@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END

MLSTACK_RECOMMENDS=$(recommended_packages | paste -sd,)
MLSTACK_BUILT_USING=$(built_using | paste -sd,)
export MLSTACK_RECOMMENDS MLSTACK_BUILT_USING
MLSTACK_BUILD=$build_dir DEB_RULES_REQUIRES_ROOT=no debian/rules binary >&2
package=mlstack_${version}_$(dpkg --print-architecture).deb
mv -f "../$package" "$output_dir/"
echo "$output_dir/$package"
