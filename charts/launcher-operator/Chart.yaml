apiVersion: v2
name: launcher-operator
description: Runs LauncherJob and ScheduledLauncherJob resources
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
