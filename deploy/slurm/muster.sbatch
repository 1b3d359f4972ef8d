#!/bin/bash
# Usage: sbatch [OPTION]... muster.sbatch COMMAND [ARG]...
#
# Makes a Muster cluster of the allocation, runs COMMAND against it, and exits with its code:
#   sbatch --nodes 4 muster.sbatch muster run --workers 32 --gpus 1 -- python train.py
#
#SBATCH --job-name=muster
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
# Whole machines, with all their memory, which /dev/shm counts against.
#SBATCH --exclusive
#SBATCH --mem=0
set -euo pipefail
if [ $# = 0 ]; then
	echo "usage: sbatch muster.sbatch COMMAND [ARG]..." >&2
	exit 2
fi

# The token reaches the nodes in srun's environment, and lies on no disk.
MUSTER_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export MUSTER_TOKEN
data=${TMPDIR:-/tmp}/muster-$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}
log=muster-$SLURM_JOB_ID

daemons=()
stop() {
	for pid in "${daemons[@]}"; do
		kill "$pid" 2>/dev/null || true
		wait "$pid" || true
	done
}
trap stop EXIT
trap 'exit 143' TERM

# await LOG COMMAND... repeats a command until it succeeds, for as long as the last daemon lives.
await() {
	local deadline=$((SECONDS + 300))
	until "${@:2}"; do
		if ! kill -0 "${daemons[0]}" 2>/dev/null || [ $SECONDS -gt $deadline ]; then
			echo "the cluster did not start; $1 ends with:" >&2
			tail -n 20 "$1" >&2
			exit 1
		fi
		sleep 0.2
	done
}

# A free port, which the nodes dial at this machine's first address. MUSTER_LISTEN=IP:0 chooses another.
: >"$log.head.log"
muster-head --listen "${MUSTER_LISTEN:-0.0.0.0:0}" --data-dir "$data/head" --log-level info --log-format json 2>>"$log.head.log" &
daemons=($!)
unset MUSTER_LISTEN
await "$log.head.log" grep -q '"leading the cluster"' "$log.head.log"
MUSTER_ADDRESS=$(sed -n 's/.*"head is listening".*"address":"\([^"]*\)".*/\1/p' "$log.head.log")
export MUSTER_ADDRESS

# Each node offers the GPUs in the CUDA_VISIBLE_DEVICES that Slurm gives it. RDMA needs the machine's own
# memlock limit, so the login node's limits are not passed on. A node that is lost does not end the others.
# shellcheck disable=SC2016 # Each node expands its own.
srun --export=ALL --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" \
	--propagate=NONE --no-kill --kill-on-bad-exit=0 --wait=0 --label \
	bash -c 'ulimit -l "$(ulimit -Hl)"; NODE_RANK=$SLURM_NODEID exec muster-node --name "$SLURMD_NODENAME" --data-dir "$0/$SLURMD_NODENAME"' "$data" \
	>"$log.nodes.log" 2>&1 &
daemons=($! "${daemons[@]}")
joined() { [ "$(muster nodes --json | grep -c '"state": *"ALIVE"')" -ge "$SLURM_JOB_NUM_NODES" ]; }
await "$log.nodes.log" joined

"$@"
