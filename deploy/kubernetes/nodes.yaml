# A node on each machine with the label muster/node=true. Workers run in its container.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-node
  namespace: muster
spec:
  # Replacing a pod stops its workers: run `muster node drain`, and then delete it.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app.kubernetes.io/name: muster-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-node}
    spec:
      nodeSelector: {muster/node: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # RDMA and NCCL use the machine's own interfaces.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: node
          image: muster:0.1.0
          command:
            - muster-node
            - --name=$(NODE_NAME)
            - --listen=[$(HOST_IP)]:7402
            - --http=[$(HOST_IP)]:7403
            - --data-dir=/var/lib/muster/node
            - --log-format=json
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            # The node joins these, and `kubectl exec ... -- muster` finds them.
            - name: MUSTER_ADDRESS
              value: muster-head-0.muster-head.muster.svc:7400,muster-head-1.muster-head.muster.svc:7400,muster-head-2.muster-head.muster.svc:7400
            - {name: MUSTER_TOKEN, valueFrom: {secretKeyRef: {name: muster, key: token}}}
          ports:
            - {name: http, containerPort: 7403}
          # There is no liveness probe, since a restart would end every worker on a machine that is merely busy.
          readinessProbe:
            httpGet: {path: /readyz, port: 7403}
            timeoutSeconds: 5
          resources:
            limits:
              # All of the machine's GPUs, from NVIDIA's device plugin.
              nvidia.com/gpu: 8
              # For RDMA, the resource by which your device plugin gives out /dev/infiniband, such as:
              # rdma/hca_shared_devices_a: 1
          securityContext:
            # It lifts the memlock limit, which a pod cannot set.
            capabilities: {add: [IPC_LOCK]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/muster}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: data
          hostPath: {path: /var/lib/muster, type: DirectoryOrCreate}
        # NCCL and PyTorch's data loaders need more than a container's 64 MiB.
        - name: shm
          emptyDir: {medium: Memory}
