#!/bin/sh
# Prints the PSS of an idle head and an idle node, from bin/, every 15 s for a minute.
# There is one of each, so that no other process shares the pages of their binaries.
set -eu
dir=$(mktemp -d)
head="" node=""
trap 'kill $node $head 2>/dev/null || true; wait; rm -rf "$dir"' EXIT
trap 'exit 130' INT TERM
MUSTER_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export MUSTER_TOKEN

bin/head --listen 127.0.0.1:0 --data-dir "$dir/head" 2>"$dir/head.log" &
head=$!
until grep -qs "is listening" "$dir/head.log"; do kill -0 $head && sleep 0.1 || exit 1; done
MUSTER_ADDRESS=$(sed -n 's/.*is listening.*"address": "\([^"]*\)".*/\1/p' "$dir/head.log")
export MUSTER_ADDRESS
bin/node --name a --data-dir "$dir/node" --simulate-gpus 8 2>"$dir/node.log" &
node=$!
bin/muster run --workers 8 --gpus 1 --wait 30s -- true

pss() { awk '$1 == "Pss:" { printf "%.1f MiB", $2 / 1024 }' "/proc/$1/smaps_rollup"; }
for seconds in 15 30 45 60; do
	sleep 15
	echo "after $seconds s: head $(pss $head), node $(pss $node)"
done
