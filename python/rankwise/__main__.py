"""The `rankwise` command of a wheel, which replaces itself with the native program."""

import os
import signal
import sys

from rankwise import _locations


def main() -> None:
    # Python ignores these, and every rank would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(_locations.command(), ["rankwise", *sys.argv[1:]])
    except (ImportError, OSError) as error:
        print(f"rankwise: cannot start the native program: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
