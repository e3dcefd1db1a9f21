# Runs before each task's script, joined into one line so that the script's line numbers hold.
set -eET -o pipefail;
shopt -s inherit_errexit 2>/dev/null || :;

# A file, since a subshell that forgave a broken pipe has no other way to tell its parent.
__launcher_mark=${PWD%/*}/forgave;

# Takes a status and those of its pipeline's parts. A part that was cut off by a later one has not failed.
__launcher_forgives() {
  local part;
  [[ $- == *e* && $1 == 141 ]] || return 1;
  for part; do [[ $part == 0 || $part == 141 ]] || exit "$part"; done;
  [[ $part == 0 || -e $__launcher_mark ]] && : >"$__launcher_mark";
};

# Bash looks at `-e` after this trap, so the trap can suspend it until the next command.
trap '{ __launcher_forgives $? "${PIPESTATUS[@]}" && set +e &&
  trap "{ set -e; trap - DEBUG; } 2>/dev/null" DEBUG; } 2>/dev/null' ERR;
