# Each key is a flag of muster-node. Its name is the host's.
join: [10.0.0.1:7400]
data-dir: /var/lib/muster/node
token-file: /etc/muster/token
# label: {accel: H100}
# data-interface: ib0
