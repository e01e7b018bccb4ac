# A namespace for landloom, the rights that `--cluster kubernetes` needs in it, and who may reach its pods.
apiVersion: v1
kind: Namespace
metadata:
  name: landloom
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# For a pod that starts clusters. Add people or a hub's own account to the binding below.
apiVersion: v1
kind: ServiceAccount
metadata: {name: landloom, namespace: landloom}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: landloom, namespace: landloom}
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters, daskautoscalers, daskworkergroups, daskworkergroups/scale]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods, pods/log, services]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/portforward]  # to reach a scheduler from outside Kubernetes
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: landloom, namespace: landloom}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: landloom}
subjects:
  - {kind: ServiceAccount, name: landloom, namespace: landloom}
---
# A dask scheduler runs any code that reaches its port. Add the namespace of each client that runs elsewhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: landloom, namespace: landloom}
spec:
  podSelector:
    matchExpressions:
      - {key: dask.org/cluster-name, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [landloom, dask-operator]}
