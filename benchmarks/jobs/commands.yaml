config:
  taskmanager.count: 2
stages:
  echo:
    parallelism: 10000
    run: [sh, -c, echo $LAUNCHER_TASK]
