params:
  gate: null
  numbers: null
stages:
  # With a task for each TaskManager, it lasts until the benchmark has seen them all and unlocks the gate.
  meet:
    run: touch "$gate/$LAUNCHER_TASK_MANAGER" && flock --shared "$gate" true
  # These start no process, so the JobManager has much of the work.
  pass:
    after: [meet]
    read: ${numbers}
    parallelism: 100000
  gather:
    from: {pass: hash}
    parallelism: 2
