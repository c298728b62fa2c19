#!/usr/bin/env -S setpriv --pdeathsig KILL bash
# Usage: enter.sh COMMAND...
# Runs it in namespaces of its own, with no route out. When it or its parent ends, all inside ends, however that comes.
# There is no `exec`, because unshare ignores SIGTERM.
setpriv --pdeathsig KILL unshare --net --mount --pid --ipc --uts --mount-proc --kill-child \
    .tools/real/root/usr/bin/tini-static -- "$@"
