# Mounts a shared volume, so that jobs can read and write under /data:
#
#   launcher run -t k8s-per-job -Dkubernetes.pod-template-file.default=pod-template.yaml job.yaml
apiVersion: v1
kind: Pod
spec:
  securityContext:
    fsGroup: 9999
  containers:
    - name: launcher
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data}
