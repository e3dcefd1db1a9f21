apiVersion: v2
name: launcher-job
description: Runs one launcher job, with no operator
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
