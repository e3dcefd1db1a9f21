#!/usr/bin/env bash
# A program with no SDK: it speaks the protocol itself, and prints its first argument in capitals.
set -euo pipefail
export LC_ALL=C

send() { printf '%s\n' "$1" >&"$LAUNCHER_CHANNEL"; }
send_data() { send "{\"type\": \"data\", \"bytes\": ${#1}}" && printf %s "$1" >&"$LAUNCHER_CHANNEL"; }

# Sets `message` to the next one that is not data, and `data` to all before it.
receive() {
  local chunk
  data=
  while read -ru "$LAUNCHER_CHANNEL" message || exit; [[ $message =~ \"bytes\":([0-9]+) ]]; do
    read -ru "$LAUNCHER_CHANNEL" -N "${BASH_REMATCH[1]}" chunk && data+=$chunk
  done
}

request='{"type": "execute", "id": 0, "collect": true, "job": {"stages": {"upper": {"steps": ["capitals"], "records": 0}}}}'
send "{\"type\": \"hello\", \"protocol\": ${2:-1}, \"sdk\": \"bash\"}"
receive
if [[ $message == *'"serve":null'* ]]; then
  send '{"type": "records", "id": 0}' && send_data "$1"$'\n' && send '{"type": "end"}'
  send "$request"
  receive && printf %s "$data"
else
  send "$request"
  while receive && receive; do
    send_data "${data^^}" && send '{"type": "done"}'
  done
fi
