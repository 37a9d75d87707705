"""The `opdiff` command."""

import os
import signal
import sys

from opdiff.binary import binary_path
from opdiff.keras_files import keras_files_among, run_with_exports


def main() -> None:
    if sys.argv[1:2] == ["watch"]:
        from opdiff.watching.command import watch_command

        sys.exit(watch_command(sys.argv[2:]))
    # Python ignores it, and the binary would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    path = str(binary_path())
    if models := keras_files_among(sys.argv[1:]):
        sys.exit(run_with_exports(path, sys.argv[1:], models))
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
