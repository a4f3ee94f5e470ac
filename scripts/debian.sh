#!/bin/sh
# debian.sh FOLDER PACKAGES: installs this machine's release of Debian in a folder, with only apt and
# those packages.
set -eu

release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016 # apt fills those in
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $release" | head -1)
mmdebstrap --quiet --variant=apt --include="$2" --dpkgopt=force-unsafe-io "$release" "$1" "$mirror"
