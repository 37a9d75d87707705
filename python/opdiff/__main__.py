"""The `opdiff` command."""

import os
import signal
import sys

from opdiff.binary import binary_path


def main() -> None:
    if sys.argv[1:2] == ["watch"]:
        from opdiff.watching.command import watch_command

        sys.exit(watch_command(sys.argv[2:]))
    # Python ignores it, and the binary would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    path = str(binary_path())
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
