apiVersion: v1
kind: ServiceAccount
metadata: {name: cpu-model-check, namespace: cpu-demo}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cpu-model-check}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [kubevirt.io], resources: [kubevirts], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cpu-model-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cpu-model-check}
subjects: [{kind: ServiceAccount, name: cpu-model-check, namespace: cpu-demo}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cpu-model-check, namespace: cpu-demo}
spec:
  schedule: "17 6 * * *"
  concurrencyPolicy: Replace
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: cpu-model-check
          restartPolicy: Never
          containers:
            - name: check
              image: registry.example.com/kubeguides  # Yours: Python, with this package installed.
              command: [kubeguides, cpu, recommend, --check]
