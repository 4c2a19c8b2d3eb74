"""Makes the tests' processes start alike, however the suite itself was started."""

import os
import signal

_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGCHLD)


def reset_inherited_state():
    """`&` in a script ignores SIGINT and SIGQUIT, and nohup ignores SIGHUP, in every descendant."""
    for number in _SIGNALS:
        if signal.getsignal(number) == signal.SIG_IGN:
            # The suite still outlives the signal, but exec turns a handler into the default action.
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.umask(0o022)  # Under a stricter one, a test that a file is private could not fail.
