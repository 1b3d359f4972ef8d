# shellcheck shell=bash
# What the scripts in this folder share. Their first argument is the folder with the binaries.
set -euo pipefail
bin=$(realpath "$1")
dir=$(mktemp -d)
started=()
unset "${!MUSTER_@}" "${!KVCACHE_@}"
export HOME=$dir MUSTER_TOKEN=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef

finish() {
	{ kill -KILL "${started[@]}" && wait; } 2>/dev/null || true
	rm -rf "$dir"
}
trap finish EXIT

fail() {
	echo "FAILED: $*" >&2
	tail -n 5 "$dir"/*.log >&2
	exit 1
}

# start NAME PATTERN COMMAND... waits until a command's log has a pattern.
start() {
	local deadline=$((SECONDS + 120))
	"${@:3}" 2>"$dir/$1.log" &
	started+=($!)
	until grep -qs "$2" "$dir/$1.log"; do
		if ((SECONDS > deadline)) || ! kill -0 $!; then fail "$1 did not start"; fi
		sleep 0.1
	done
}

start_head() {
	start head "is listening" "$bin/head" --listen "$1:0" --data-dir "$dir/head"
	MUSTER_ADDRESS=$(sed -n 's/.*head is listening.*"address": "\([^"]*\)".*/\1/p' "$dir/head.log")
	export MUSTER_ADDRESS
}

# start_node NAME WRAPPER... runs it through a command such as env.
start_node() { start "$1" "joined the cluster" "${@:2}" "$bin/node" --name "$1" --data-dir "$dir/$1" --worker-ports 21000-21999; }

# muster CODE ARG... runs the command, and keeps its output for `says` and `omits`.
muster() {
	local code=0
	echo "\$ muster ${*:2}"
	"$bin/muster" "${@:2}" >"$dir/out" 2>&1 || code=$?
	cat "$dir/out"
	((code == $1)) || fail "it exited with $code, not $1"
}

# Patterns are extended regular expressions, and runs of spaces count as one.
count() { tr -s ' ' <"$dir/out" | { grep -oE -- "$1" || true; } | wc -l; }
says() { for pattern; do (($(count "$pattern") > 0)) || fail "it did not say: $pattern"; done; }
omits() { counts 0 "$1"; }
counts() { (($(count "$2") == $1)) || fail "it said $(count "$2") times, not $1: $2"; }
