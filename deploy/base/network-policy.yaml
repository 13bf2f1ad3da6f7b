# NCCL and Gloo neither encrypt nor ask who is calling, so only workers may reach workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cctop, app.kubernetes.io/component: worker}
  policyTypes: [Ingress]
  ingress:
    # Their ports are ephemeral.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: cctop, app.kubernetes.io/component: worker}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coordinator
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cctop, app.kubernetes.io/component: coordinator}
  policyTypes: [Ingress]
  ingress:
    # TLS and the token guard this one.
    - ports: [{port: grpc}]
    - ports: [{port: monitor}]
      from: [{namespaceSelector: {}}]
