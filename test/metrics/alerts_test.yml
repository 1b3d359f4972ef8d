# Each alert is quiet at first, and fires once its trouble has lasted.
rule_files: [../../deploy/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_head_leader{instance="h1"}', values: 1x10 0x10}
      - {series: 'muster_head_leader{instance="h2"}', values: 0x21}
    alert_rule_test:
      - {alertname: MusterNoLeader, eval_time: 10m}
      - alertname: MusterNoLeader
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No head leads the cluster"
              description: "Workers go on, but nothing is placed or restarted. Start the heads that are down until most of them run, and read their logs."

  - interval: 1m
    input_series:
      - {series: 'up{job="muster-head", instance="h1"}', values: 1x10 0x10}
      - {series: 'up{job="muster-node", instance="a"}', values: 0x21}
    alert_rule_test:
      - {alertname: MusterHeadDown, eval_time: 14m}
      - alertname: MusterHeadDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: muster-head, instance: h1}
            exp_annotations:
              summary: "Head h1 does not answer Prometheus"
              description: "See whether `muster head list` has it as DOWN, and if so start it. If not, check its --http and the metrics token."

  - interval: 1m
    input_series:
      - {series: 'muster_head_disk_full{instance="h1"}', values: 0x10 1x10}
      - {series: 'muster_head_disk_hung{instance="h2"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: MusterHeadDiskHung, eval_time: 10m}
      - alertname: MusterHeadDiskHung
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: h2}
            exp_annotations:
              summary: "The disk of head h2 hangs"
              description: "It stores and grants nothing until its write ends. Look at the disk of its --data-dir, or replace the head."
      - {alertname: MusterHeadDiskFull, eval_time: 10m}
      - alertname: MusterHeadDiskFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: h1}
            exp_annotations:
              summary: "The disk of head h1 is full"
              description: "It stores and grants nothing. Make room on the disk of its --data-dir, and it goes on by itself."

  - interval: 1m
    input_series:
      - {series: 'muster_raft_commit_duration_seconds_bucket{le="0.1"}', values: 0+60x20 1200x20}
      - {series: 'muster_raft_commit_duration_seconds_bucket{le="1"}', values: 0+60x41}
      - {series: 'muster_raft_commit_duration_seconds_bucket{le="+Inf"}', values: 0+60x41}
    alert_rule_test:
      - {alertname: MusterSlowCommits, eval_time: 20m}
      - alertname: MusterSlowCommits
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Commits take more than half a second"
              description: "Every placement and restart waits for one. Give the heads' --data-dir a fast disk of its own, and check the network between them."

  - interval: 1m
    input_series:
      - {series: 'muster_node_deaths_total{instance="h1"}', values: 2x10 3x10}
    alert_rule_test:
      - {alertname: MusterNodeDied, eval_time: 10m}
      - alertname: MusterNodeDied
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A node was declared dead in the last 15 minutes"
              description: "`muster nodes` says which and why. Its bundles move if there is room. Check the machine, and start its node again."

  - interval: 1m
    input_series:
      - {series: 'muster_gpus{state="faulty"}', values: 0x10 1x10}
      - {series: 'muster_gpus{state="free"}', values: 8x21}
    alert_rule_test:
      - {alertname: MusterGPUFault, eval_time: 10m}
      - alertname: MusterGPUFault
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "GPUs are out of service"
              description: "`muster nodes` says which and why. Drain the node, reset the GPU or reboot, and restart the node."

  - interval: 1m
    input_series:
      - {series: 'muster_oldest_pending_age_seconds', values: 0+60x90}
    alert_rule_test:
      - {alertname: MusterLongWait, eval_time: 65m}
      - alertname: MusterLongWait
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A group or job has been pending for more than an hour"
              description: "`muster demand` says why, and which nodes would serve it. Add those, or remove it if it can never fit."

  - interval: 1m
    input_series:
      - {series: 'muster_restarts_total{instance="h1"}', values: 0x5 1x15 2+2x10}
    alert_rule_test:
      - {alertname: MusterRestartLoop, eval_time: 20m}
      - alertname: MusterRestartLoop
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Workers keep failing and restarting"
              description: "`muster events` names them, and `muster job logs` has their last words."

  - interval: 1m
    input_series:
      - {series: 'muster_transfer_failures_total{instance="a", backend="rdma", kind="kvcache"}', values: 0 0 4x18 5+1x20}
    alert_rule_test:
      - {alertname: MusterTransfersFailing, eval_time: 13m}
      - alertname: MusterTransfersFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, backend: rdma}
            exp_annotations:
              summary: "Transfers over rdma keep failing on a"
              description: "The workers' errors name the peer. Run `muster doctor` on both nodes, and `muster probe` between them."
