printf '%s, %s!\n' "$GREETING" "$1"
