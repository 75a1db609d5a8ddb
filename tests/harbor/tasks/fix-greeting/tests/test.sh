#!/bin/bash
[[ $(bash greet.sh Ada) == "Hello, Ada!" ]] && plain=1 || plain=0
[[ $(bash greet.sh "$GUEST") == "Hello, Ada Lovelace!" ]] && spaced=1 || spaced=0
echo "{\"plain\": $plain, \"reward\": $((plain * spaced))}" >/logs/verifier/reward.json
