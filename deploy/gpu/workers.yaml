apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          env:
            # A worker without its GPU fails, and does not go on slowly on the CPU.
            - {name: CCTOP_DEVICE, value: cuda}
            # NCCL hangs if it guesses the wrong interface.
            - {name: NCCL_SOCKET_IFNAME, value: eth0}
          resources:
            requests: {cpu: "4", memory: 12Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
