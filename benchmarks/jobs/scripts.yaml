stages:
  echo:
    parallelism: 10000
    run: echo $LAUNCHER_TASK
