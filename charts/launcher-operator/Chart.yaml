apiVersion: v2
name: launcher-operator
description: Runs LauncherJob and ScheduledLauncherJob resources
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
