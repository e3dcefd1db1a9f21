params:
  tasks: null
stages:
  count:
    parallelism: ${tasks}
    run: [echo, all]
    combine: count
