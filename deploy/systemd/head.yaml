# Each key is a flag of muster-head.
listen: 10.0.0.1:7400
data-dir: /var/lib/muster/head
token-file: /etc/muster/token
# For three heads, the same on each:
# peers: [10.0.0.1:7400, 10.0.0.2:7400, 10.0.0.3:7400]
