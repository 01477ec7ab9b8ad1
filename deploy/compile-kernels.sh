#!/bin/sh
# Fills the cache with the kernels of the named models, for both tasks.
set -e
for task in regression classification; do
    for model in auto ttmp; do
        echo '{"t": 0, "y": 1}' | driftd replay - --task $task --model $model --time t --json >/dev/null
    done
done
