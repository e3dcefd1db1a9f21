# Unpacks the launcher in a stock image, checks its SHA-256 against $1, and runs the other arguments, if there are any.
trap 'exit 143' TERM

# The subshell keeps these variables from replacing the pod's own.
(
  binary=/launcher/bin/launcher
  from=${LAUNCHER_BINARY_FROM:-}

  fail() {
    echo "error: $1" >&2
    exit 1
  }

  packed() {
    if [ -z "$from" ]; then
      cat /launcher/packed/*.gz
    elif command -v bash >/dev/null; then
      # shellcheck disable=SC2016 # bash expands it
      timeout 15 bash -c ': <"/dev/tcp/$0"' "$from" && timeout 600 bash -c 'cat <"/dev/tcp/$0"' "$from"
    else
      timeout 600 nc -w 60 "${from%/*}" "${from#*/}" </dev/null
    fi
  }

  for tool in cat chmod gzip mv sha256sum sleep tee timeout; do
    command -v $tool >/dev/null || fail "this image has no $tool; set kubernetes.launcher.base-image to Debian or BusyBox"
  done
  tries=1
  until [ "$(packed | gzip -dc | tee $binary.new | sha256sum)" = "$1  -" ]; do
    if [ -z "$from" ]; then
      fail "the uploaded launcher is damaged; delete this namespace's ConfigMaps with launcher.dev/binary=$(printf %.16s "$1")"
    elif [ $tries = 3 ]; then
      fail "cannot fetch the launcher from ${from%/*}; if the JobManager is there, allow port ${from#*/} between a job's pods"
    fi
    # A network policy may not know a new pod yet.
    tries=$((tries + 1))
    sleep 2
  done
  chmod +x $binary.new && mv $binary.new $binary
) || exit 1

unset LAUNCHER_BINARY_FROM
shift
[ $# = 0 ] || exec "$@"
