#!/bin/bash
[[ $(cat total.txt) == "$(cat /tests/expected.txt)" ]] && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
exit $((1 - reward))
