# The operator, serving the namespace below. Name your image here or in an overlay.
# The namespace and the CRDs are applied apart, since deleting them would delete jobs. See docs/installing-the-operator.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: launcher
# images:
#   - {name: launcher, newName: my-team/launcher}
resources:
  - operator.yaml
  - author-role.yaml
  - submitter-role.yaml
  - network-policy.yaml
configMapGenerator:
  - name: launcher-operator-config
    files: [config/config.yaml, config/grants.yaml]
    namespace: launcher
