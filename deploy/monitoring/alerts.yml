# Alerts for one Muster cluster. `make test-metrics` runs test/metrics/alerts_test.yml on them.
groups:
  - name: muster
    rules:
      - alert: MusterNoLeader
        expr: absent(muster_head_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No head leads the cluster"
          description: "Workers go on, but nothing is placed or restarted. Start the heads that are down until most of them run, and read their logs."

      - alert: MusterHeadDown
        expr: up{job="muster-head"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Head {{ $labels.instance }} does not answer Prometheus"
          description: "See whether `muster head list` has it as DOWN, and if so start it. If not, check its --http and the metrics token."

      - alert: MusterHeadDiskFull
        expr: muster_head_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of head {{ $labels.instance }} is full"
          description: "It stores and grants nothing. Make room on the disk of its --data-dir, and it goes on by itself."

      - alert: MusterHeadDiskHung
        expr: muster_head_disk_hung == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of head {{ $labels.instance }} hangs"
          description: "It stores and grants nothing until its write ends. Look at the disk of its --data-dir, or replace the head."

      - alert: MusterSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_raft_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits take more than half a second"
          description: "Every placement and restart waits for one. Give the heads' --data-dir a fast disk of its own, and check the network between them."

      - alert: MusterNodeDied
        expr: sum(increase(muster_node_deaths_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A node was declared dead in the last 15 minutes"
          description: "`muster nodes` says which and why. Its bundles move if there is room. Check the machine, and start its node again."

      - alert: MusterGPUFault
        expr: max(muster_gpus{state="faulty"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "GPUs are out of service"
          description: "`muster nodes` says which and why. Drain the node, reset the GPU or reboot, and restart the node."

      - alert: MusterLongWait
        expr: max(muster_oldest_pending_age_seconds) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A group or job has been pending for more than an hour"
          description: "`muster demand` says why, and which nodes would serve it. Add those, or remove it if it can never fit."

      - alert: MusterRestartLoop
        expr: sum(increase(muster_restarts_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Workers keep failing and restarting"
          description: "`muster events` names them, and `muster job logs` has their last words."

      - alert: MusterTransfersFailing
        expr: sum by (instance, backend) (rate(muster_transfer_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Transfers over {{ $labels.backend }} keep failing on {{ $labels.instance }}"
          description: "The workers' errors name the peer. Run `muster doctor` on both nodes, and `muster probe` between them."
