params:
  tasks: null
stages:
  leave:
    parallelism: ${tasks}
    run: [sh, -c, 'echo all >"$LAUNCHER_OUTPUT/$LAUNCHER_TASK/file"']
  take:
    from: {leave: files}
    parallelism: ${tasks}
    run: [sh, -c, 'cat "$LAUNCHER_INPUTS"/leave/*/file']
    combine: count
