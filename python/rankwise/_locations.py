"""Where the native files are.

A wheel makes this package the prefix, with `bin`, `include` and `lib` inside it. A CMake install or
a build tree has the package in PREFIX/LIBDIR/rankwise/python.
"""

import os

# Links are not resolved: in a build tree the package is one, beside the libraries.
PACKAGE = os.path.dirname(os.path.abspath(__file__))

_IN_WHEEL = os.path.isdir(os.path.join(PACKAGE, "lib"))
_LIBRARIES = os.path.normpath(os.path.join(PACKAGE, "lib" if _IN_WHEEL else "../../.."))


def core_library() -> str:
    """librankwise, by the name that the other libraries link, so that a process gets one copy."""
    return _existing(os.path.join(_LIBRARIES, "librankwise.so.1"))


def native_file(name: str) -> str:
    """One of the files that lie with the plugins, such as librankwise_python.so."""
    return _existing(os.path.join(_LIBRARIES, "rankwise", name))


def command() -> str:
    """The `rankwise` program."""
    # LIBDIR has one part, or two as in lib/x86_64-linux-gnu.
    near, far = (os.path.join(_LIBRARIES, up, "bin/rankwise") for up in ("..", "../.."))
    is_far = not os.path.exists(near) and os.path.exists(far)
    return _existing(os.path.normpath(far if is_far else near))


def _existing(path: str) -> str:
    if not os.path.exists(path):
        raise ImportError(
            f"the rankwise package in {PACKAGE} lacks {path}; install it with pip, or build it and "
            "put lib/rankwise/python of the build tree or the install on PYTHONPATH"
        )
    return path
