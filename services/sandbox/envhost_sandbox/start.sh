# Sourced in the sandbox, by bash or sh, before each command. $1 is the working directory. See script.py.

if [ -n "$BASH_VERSION" ]; then
  IFS= read -r -d '' __envhost_command </dev/.shell/command
  # Use only builtins, because the command may have removed any program or defined a function of the same name.
  __envhost_state() {
    builtin trap - DEBUG ERR
    builtin local IFS=
    builtin pwd -P || builtin printf %s "$PWD"
    builtin printf '\0'
    builtin compgen -e >|/dev/.shell/names
    while builtin read -r __envhost_name; do
      builtin printf '%s=%s\0' "$__envhost_name" "${!__envhost_name}"
    done </dev/.shell/names
    builtin printf '\0'
  }
else
  __envhost_command=$(/bin/cat /dev/.shell/command)
  __envhost_state() {
    pwd -P || printf %s "$PWD"
    printf '\0'
    /bin/cat /proc/self/environ && printf '\0'
  }
fi

# Saves the state. SCRIPT calls this after the command, which may have replaced the trap. The trap covers `exit`.
__envhost_end() {
  __envhost_code=$?
  set +eux
  __envhost_state >|/dev/.shell/state
  __envhost_end() { :; }
}
trap '{ __envhost_end; } 2>/dev/null' EXIT

__envhost_place=$1
until cd -- "${__envhost_place:-/}" 2>/dev/null || [ -z "$__envhost_place" ]; do
  __envhost_place=${__envhost_place%/*}
done
[ "${__envhost_place:-/}" = "$1" ] || printf '[The directory %s is gone, so this runs in %s.]\n' "$1" "$PWD"
shift
unset OLDPWD
