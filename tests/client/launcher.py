"""Runs the `fruxon` program once for each line of input, in a fork, so that it is imported only once.

Its first line of output lists the subcommands of `fruxon triggers`. Each later one is a run's exit code.
"""

import gc
import json
import os
import sys
from importlib.metadata import entry_points

import typer.main


def subcommands(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {each}" for each in subcommands(command))
        else:
            yield name


def stay_on_loopback(event, arguments):
    """An audit hook. It ends the process, because the program would swallow an error from a background call."""
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host != "127.0.0.1":
            print(f"It tried to reach {host}.", file=sys.stderr, flush=True)
            os._exit(99)


def serve():
    """Returns only in a fork, with the arguments that it is to run."""
    for line in sys.stdin:
        if not (child := os.fork()):
            for number, path in enumerate([os.devnull, "stdout", "stderr"]):
                os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC), number)
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


if __name__ == "__main__":
    gc.disable()
    sys.addaudithook(stay_on_loopback)
    (script,) = entry_points(group="console_scripts", name="fruxon")
    # Calling the entry point builds this and then calls it. Building it takes longer than any subcommand.
    program = typer.main.get_command(script.load())
    print(json.dumps(list(subcommands(program.commands["triggers"]))), flush=True)
    sys.argv = ["fruxon", *serve()]
    try:
        program()
    except SystemExit as ending:
        sys.stdout.flush()
        os._exit(ending.code or 0)
