# Three heads, in the namespace muster. README.md in the folder above says what must exist first.
apiVersion: v1
kind: Service
metadata:
  name: muster-head
  namespace: muster
spec:
  clusterIP: None
  # No head is ready until they have found each other.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: muster-head}
  ports:
    - {name: muster, port: 7400, protocol: TCP}
    - {name: gossip, port: 7400, protocol: UDP}
    - {name: http, port: 7401, protocol: TCP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster-head
  namespace: muster
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: muster-head}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: muster-head
  namespace: muster
spec:
  serviceName: muster-head
  replicas: 3
  # They found the cluster only once all three are up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: muster-head}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-head}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 7400, runAsGroup: 7400, fsGroup: 7400}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster-head}
      containers:
        - name: head
          image: muster:0.1.0
          command:
            - muster-head
            - --listen=[$(POD_IP)]:7400
            - --advertise=$(POD_NAME).muster-head.muster.svc:7400
            - --peers=muster-head-0.muster-head.muster.svc:7400,muster-head-1.muster-head.muster.svc:7400,muster-head-2.muster-head.muster.svc:7400
            - --http=0.0.0.0:7401
            - --data-dir=/var/lib/muster/head
            - --log-format=json
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MUSTER_TOKEN, valueFrom: {secretKeyRef: {name: muster, key: token}}}
          ports:
            - {name: http, containerPort: 7401}
          # A head reads all of its ledger as it starts.
          startupProbe:
            httpGet: {path: /healthz, port: 7401}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: 7401}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 7401}
            periodSeconds: 2
            timeoutSeconds: 5
          # With a limit on CPU, a throttled leader would lose its place.
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/muster}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 32Gi}
