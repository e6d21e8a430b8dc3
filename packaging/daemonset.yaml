# One `gmp-probe serve --all` on each node. Its namespace must allow the privileged Pod Security level.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gmp-probe
  labels: &labels
    app.kubernetes.io/name: gmp-probe
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "19467"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: gmp-probe
          # Build it from packaging/Dockerfile, push it to your registry, and name it here.
          image: gmp-probe:0.1.0
          args: [serve, --all, --listen, "0.0.0.0:19467"]
          ports:
            - name: metrics
              containerPort: 19467
          readinessProbe:
            tcpSocket:
              port: metrics
          # No CPU limit: a throttled collector loses events, and --budget already bounds its use.
          resources:
            requests:
              cpu: 20m
              memory: 150Mi
            limits:
              memory: 512Mi
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE]
            # The runtimes' default profile allows reading only processes under the same profile.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            # The other pods' CPU quotas.
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
      volumes:
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
