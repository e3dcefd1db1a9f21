apiVersion: launcher.dev/v1alpha1
kind: ScheduledLauncherJob
metadata:
  name: nightly
spec:
  schedule: 30 2 * * *
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  timeParams:
    day: "%Y-%m-%d"
  jobTemplate:
    spec:
      job:
        params:
          day: today
        stages:
          report:
            each: [north, south]
            run: echo "$LAUNCHER_ITEM on $day"
