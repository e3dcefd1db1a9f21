"""Starts a worker, or installs its packages: `python3 start.py serve|install MINOR_VERSION [FOLDER_OF_CLOUDPICKLE]`.

A pickle from another minor version can crash the interpreter, so that is checked before all else. This file must
therefore run on any Python 3, and import nothing of the package until then.
"""

import json
import os
import sys

ENVIRONMENT = ".launcher-environment"


def main(action: str, wanted: str, *further_folders: str) -> None:
    sys.path += further_folders
    if action == "install":
        # With the wrong Python nothing is installed, and the worker says why.
        if find_right_python(wanted):
            make_package_importable()
            from launcher.worker.installing import install

            install(ENVIRONMENT)
        return
    if os.path.isdir(ENVIRONMENT) and sys.prefix != os.path.realpath(ENVIRONMENT):
        programs = os.path.join(os.path.realpath(ENVIRONMENT), "bin")
        os.environ["PATH"] = programs + os.pathsep + os.environ.get("PATH", os.defpath)
        start_over(os.path.join(programs, "python"))
    if not find_right_python(wanted):
        refuse(wanted)
        return
    make_package_importable()
    from launcher.worker.serving import serve

    serve()


def find_right_python(wanted: str) -> bool:
    """A node often has several. If the right one is another than this, it takes over the process."""
    if own_version() == wanted:
        return True
    # The mark keeps a misnamed interpreter from starting over for ever.
    if "LAUNCHER_PYTHON" not in os.environ:
        for folder in os.get_exec_path():
            python = os.path.join(folder, "python" + wanted)
            if os.access(python, os.X_OK):
                os.environ["LAUNCHER_PYTHON"] = python
                start_over(python)
    return False


def start_over(python: str) -> None:
    os.execv(python, [python, *sys.argv])


def own_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def make_package_importable() -> None:
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def refuse(wanted: str) -> None:
    import socket

    cause = (
        f"cannot run, since the client has Python {wanted} and {sys.executable} is {own_version()}; "
        f"choose an image with Python {wanted}, or name such an interpreter in `python=`"
    )
    stream = socket.socket(fileno=int(os.environ["LAUNCHER_CHANNEL"])).makefile("rw")
    for message in (
        {"type": "hello", "protocol": 1, "sdk": "Python"},
        {"type": "failed", "cause": cause, "fatal": True},
    ):
        stream.write(json.dumps(message) + "\n")
        stream.flush()
        stream.readline()
    stream.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
