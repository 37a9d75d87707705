"""The `opdiff` command."""

import os
import signal
import sys

from opdiff.binary import binary_path


def main() -> None:
    # Python ignores it, and the binary would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    path = str(binary_path())
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    main()
