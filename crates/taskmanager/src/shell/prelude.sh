# This runs before each task's script, joined into one line so that the script's line numbers hold.
# The line begins by setting `__launcher` to our binary, and `__launcher_has_pipefail` to true or false.
# Each function that is called before the user's code returns the status that it found, which keeps `$?` intact.
# shellcheck disable=SC2154,SC2064
set -e;

# Subshells have no other way than a file to tell of a failure. These lie beside the working directory.
__launcher_notes=${PWD%/*}/failed;

# Starts the subshell around a part of a pipeline. With `strict`, no broken pipe is forgiven.
# The second argument is the part's line if the shell will drop the pipeline's status, and otherwise 0.
__launcher_part() {
  set -- "$?" "$1" "$2";
  case $- in *e*) ;; *) set -- "$1" "$2" 0 ;; esac;
  trap "{ __launcher_part_ended \$? $2 $3; } 2>/dev/null" EXIT;
  return "$1";
};

# This subshell still holds the pipe open, so its reader has not seen the end of its input.
# If the reader has left all the same, it did so by choice.
__launcher_part_ended() {
  if [ "$1" = 141 ] && [ "$2" != strict ] && "$__launcher" internal reader-has-left; then exit 0; fi;
  if [ "$1" != 0 ] && [ "$3" != 0 ]; then __launcher_note "$1" "$3"; fi;
  if [ "$1" != 0 ] && ! "$__launcher_has_pipefail"; then
    echo "$1" >|"$__launcher_notes-$__launcher_pipeline" || kill $$;
  fi;
};

# Without `pipefail`, these two surround each pipeline. A process runs one at a time, so its id names the note.
__launcher_begin() {
  set -- "$?";
  read -r __launcher_pipeline __launcher_rest </proc/self/stat;
  return "$1";
};

__launcher_end() {
  if [ -s "$__launcher_notes-$__launcher_pipeline" ]; then
    read -r __launcher_rest <"$__launcher_notes-$__launcher_pipeline";
    : >|"$__launcher_notes-$__launcher_pipeline";
    [ "$1" != 0 ] || return "$__launcher_rest";
  fi;
  return "$1";
};

__launcher_errexit() {
  set -e -- "$?";
  return "$1";
};

# Starts the subshell around a process substitution or a background command, whose status the shell drops.
# The argument is the command's line in the script.
__launcher_unheard() {
  set -- "$?" "$1";
  case $- in *e*) trap "{ __launcher_unheard_ended \$? $2; } 2>/dev/null" EXIT ;; esac;
  return "$1";
};

__launcher_unheard_ended() {
  if [ "$1" != 0 ] && ! "$__launcher" internal reader-has-left; then __launcher_note "$1" "$2"; fi;
};

# Tells the TaskManager a status and its line.
__launcher_note() {
  echo "$1 $2" >|"$__launcher_notes-unheard" || kill $$;
};
