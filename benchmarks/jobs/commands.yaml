stages:
  echo:
    parallelism: 10000
    run: [sh, -c, echo $LAUNCHER_TASK]
