# Forbids uploading the launcher, so that each job must name an image of it.
# It holds in every namespace. To narrow it, give the binding `matchResources.namespaceSelector`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: launcher-require-image
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: launcher.dev/binary, operator: Exists}
  validations:
    - expression: "false"
      message: the launcher may not be uploaded here, so name its image in `kubernetes.launcher.image.ref`
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: launcher-require-image
spec:
  policyName: launcher-require-image
  validationActions: [Deny]
