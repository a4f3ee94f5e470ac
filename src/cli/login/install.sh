#!/bin/sh
# Copies this machine's rondo to the same place on another. It is built into the command, and runs at
# both ends, since the other machine has no rondo to help:
#
#   send SCRIPT PROGRAM NAME (-t | -T) ADDRESS SSH...   here, where SCRIPT is this text
#   receive STAGE                                       there, in the user's home
#
# The files go to a staging folder first, and replace the old ones only if the command runs there.
set -eu

fail() {
  printf 'rondo install: %s\n' "$1" >&2
  exit 1
}

# Prints the paths under the folder $1 that belong to an installation.
own_files() (
  cd "$1" 2>/dev/null || exit 0
  if [ -n "$site" ]; then
    set -- "$site"/rondo "$site"/rondo.libs "$site"/rondo-[0-9]*.dist-info "$site"/_rondo_*.py \
      "$site"/__pycache__/_rondo_*.pyc
  else
    set -- "$lib"/librondo.so* "$lib"/librondo-*.so* "$lib"/rondo-*-for-libmpi* \
      "$lib"/rondo "$lib"/rondo-libraries "$lib"/cmake/rondo "$lib"/pkgconfig/rondo.pc \
      "$lib"/pkgconfig/rondo-mpi-*.pc include/rondo include/rondo.h share/doc/rondo \
      share/man/man1/rondo.1 share/bash-completion/completions/rondo
  fi
  for path in bin/rondo "$@"; do
    if [ -e "$path" ] || [ -L "$path" ]; then printf '%s\n' "$path"; fi
  done
)

# ---- Here ----

# Sets `root`, and under it `site` (pip's folder, if pip installed rondo), `lib` and `command`.
find_layout() {
  folder=${1%/bin/rondo} site='' lib=''
  case $folder in
  "$1") fail "$1 is not in a folder bin, so it is no installation that can be copied" ;;
  /usr) fail "rondo is in /usr, which belongs to the system's packages; install its package there" ;;
  */lib*/python*/*-packages/rondo)
    root=${folder%/lib*/python*/*-packages/rondo}
    site=${folder#"$root"/} site=${site%/rondo}
    ;;
  *) if [ -e "$folder/__init__.py" ]; then root=${folder%/*} site=.; else root=$folder; fi ;;
  esac
  for path in "$folder"/lib*/librondo.so.0 "$folder"/lib/*/librondo.so.0; do
    if [ -z "$lib" ] && [ -e "$path" ]; then lib=${path#"$root"/} lib=${lib%/*}; fi
  done
  [ -n "$lib" ] || fail "rondo's library is not under $folder, so the two cannot be copied together"
  command=${1#"$root"/}
}

# A file for each fact, so that no shell reads a path as anything but text.
note() { printf %s "$2" >"$stage/facts/$1"; }

describe() {
  mkdir "$stage/facts" "$stage/libraries"
  note name "$name"
  note root "$root"
  note site "$site"
  note lib "$lib"
  note command "$command"
  [ "$(stat -c %u "$root/$command")" != 0 ] || note is_roots ''
  version=${site%/*} version=${version##*/}
  if [ -f "$root/bin/$version" ]; then # so rondo is in an environment with its own Python
    note python "$version"
    [ ! -e "$root/pyvenv.cfg" ] || cp "$root/pyvenv.cfg" "$stage/facts"
  fi
  ldd "$root/$command" | sed -n 's|^.* => \(/.*\) (0x.*|\1|p' | while IFS= read -r path; do
    cp "$path" "$stage/libraries"
  done
}

send() {
  script=$1 program=$2 name=$3 terminal=$4 address=$5
  shift 5
  find_layout "$program"
  stage=$(mktemp -d "${TMPDIR:-/tmp}/rondo-XXXXXX")
  trap 'rm -rf "$stage"' EXIT
  trap 'exit 1' HUP INT TERM
  describe
  printf %s "$script" >"$stage/install.sh"
  own_files "$root" | tar -C "$root" -cf "$stage/files.tar" -T -
  # The login shell may be of any kind. Only a second login can lend sudo the terminal.
  far=.rondo-install-${stage##*-}
  unpack="mkdir -m 700 $far || exit; tar -C $far -xmf - || { rm -rf $far; exit 1; }"
  tar -C "$stage" -cf - . | "$@" -T -- "$address" "exec sh -c '$unpack'"
  "$@" "$terminal" -o LogLevel=ERROR -- "$address" "exec sh $far/install.sh receive $far"
}

# ---- There ----

# The machine may have no way to its distribution's packages, so ours fill the gaps. They go where
# only rondo looks.
add_missing_libraries() {
  missing=$(ldd "$stage/files/$command" 2>/dev/null | sed -n 's/ => not found//p' | sort -u)
  for library in $missing; do
    mkdir -p "$stage/files/$lib/rondo-libraries"
    cp "$stage/libraries/$library" "$stage/files/$lib/rondo-libraries"
    for record in "$stage/files/$site"/rondo-*.dist-info/RECORD; do # so that pip removes it too
      [ ! -e "$record" ] || echo "rondo/lib/rondo-libraries/$library,," >>"$record"
    done
    echo "$name lacks $library, so rondo gets a copy of its own"
  done
}

make_environment() {
  python=$(sed -n 's/^home = //p' "$stage/facts/pyvenv.cfg")/$version
  [ -x "$python" ] || python=$(command -v "$version") ||
    fail "$name has no $version, which the virtual environment $root needs; install it there"
  set --
  if grep -q '^include-system-site-packages = true' "$stage/facts/pyvenv.cfg"; then
    set -- --system-site-packages
  fi
  # Debian's Python makes one with pip only if python3-venv is installed.
  "$python" -m venv "$@" "$root" >/dev/null 2>&1 || "$python" -m venv --without-pip "$@" "$root" ||
    fail "cannot make the virtual environment $root on $name"
  echo "$name now has the virtual environment $root, with nothing but rondo in it"
}

prepare_python() {
  [ -e "$stage/facts/python" ] || return 0
  version=$(cat "$stage/facts/python")
  [ ! -e "$stage/facts/pyvenv.cfg" ] || [ -e "$root/pyvenv.cfg" ] || make_environment
  [ -e "$root/bin/$version" ] ||
    fail "$name has no $root/bin/$version; give it the same Python environment as this machine"
}

may_write() {
  for path in "$root/bin" "$root/$lib" "$root/$site"; do
    while [ -n "$path" ] && [ ! -e "$path" ]; do path=${path%/*}; done
    [ -w "$path/" ] || return 1
  done
}

replace_files() {
  set --
  if ! may_write; then
    [ -e "$stage/facts/is_roots" ] ||
      fail "$(id -un) may not write to $root on $name; rondo needs the same path on every machine"
    echo "Writing to $root on $name needs sudo"
    set -- sudo
  fi
  # shellcheck disable=SC2016 # the inner shell expands them
  own_files "$stage/files" | tar -C "$stage/files" -cf - -T - | "$@" sh -ec '
    umask 022; mkdir -p "$0"; cd "$0"
    printf %s "$1" | tr "\n" "\0" | xargs -0 rm -rf --
    tar --no-same-owner -xpmf -' "$root" "$(own_files "$root")"
}

receive() {
  stage=$PWD/$1
  trap 'rm -rf "$stage"' EXIT
  trap 'exit 1' HUP INT TERM
  name=$(cat "$stage/facts/name") root=$(cat "$stage/facts/root") site=$(cat "$stage/facts/site")
  lib=$(cat "$stage/facts/lib") command=$(cat "$stage/facts/command")
  mkdir "$stage/files"
  tar -C "$stage/files" --no-same-owner -xpmf "$stage/files.tar"
  add_missing_libraries
  "$stage/files/$command" --version >/dev/null ||
    fail "this build does not run on $name, which has $(uname -m) and $(getconf GNU_LIBC_VERSION). \
Build the same sources there, or run this on the machine with the oldest system."
  prepare_python
  replace_files
}

case $1 in
send) shift && send "$@" ;;
receive) receive "$2" ;;
esac
