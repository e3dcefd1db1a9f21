apiVersion: v2
name: launcher-job
description: Runs one launcher job, with no operator
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
