# A starting point. Copy it to ~/.config/launcher/, or name its folder in LAUNCHER_CONF_DIR.
# Keys may be flat or nested. `launcher config` shows every option and its effective value.

# execution.target: k8s-per-job
# parallelism.default: 4

# taskmanager:
#   count: 8                    # the most TaskManagers at once
#   numberOfTaskSlots: 2        # tasks that each runs at once
#   memory.process.size: 2 GiB  # covers its tasks' processes

# kubernetes:
#   namespace: jobs
#   launcher.image.ref: my-team/launcher:0.2.0   # saves uploading the launcher
#   container.image.ref: python:3.13-slim        # where tasks run
#   pod-template-file.default: pod.yaml          # volumes, tolerations and the like

# yarn:
#   application.queue: nightly
#   launcher.binary: hdfs:///apps/launcher-0.2.0   # saves uploading it for each job

# job.timeout: 6 h
# job.retention: 7 d
