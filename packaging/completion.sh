# shellcheck shell=bash
# Completion for bash, and for zsh after bashcompinit. Commands and options come from --help.
_rondo() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices=
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p')
  elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
    choices=
  elif [[ $word == -* ]]; then
    choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  ....\(--[a-z-]*\).*/\1/p')
  elif [[ ($before == -t || $before == --topology) && ! ${COMP_WORDS[1]} =~ ^(launch|cp)$ ]]; then
    choices="ring: torus: hyperring: hypercube: line: mesh: full:"
    compopt -o nospace 2>/dev/null
  elif [[ $before =~ ^(bench|plan|simulate|verify)$ ]]; then
    choices="allreduce allgather reduce-scatter broadcast reduce alltoall gather scatter barrier"
  elif [[ $before == elect || $before == set ]]; then
    choices=$("$1" elect --list | sed -n '2,/^$/s/ .*//p')
  elif [[ $before == evaluate ]]; then
    choices="and or parity sum"
  fi
  # shellcheck disable=SC2207 # the choices are single words, and zsh has no mapfile
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _rondo rondo
