"""The `okf` program. What git and agent clients run many times over skips the imports of `okf.cli`."""

import atexit
import gc
import os
import sys


def main() -> None:
    gc.set_threshold(200_000)  # Imports, indexing and reviews make many objects, and little garbage.
    atexit.register(gc.freeze)  # Collecting them at the exit would take a tenth of a command's time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads for which okf has no use.
    arguments = sys.argv[1:]
    if arguments[:1] == ["merge-driver"] and len(arguments) == 6 and arguments[5].isdecimal():
        from okf.merge import driver  # as `okf setup git` registers it

        sys.exit(driver.run(*arguments[1:]))
    if len(arguments) > 1 and arguments[0] == "hook" and arguments[2:] in ([], ["--json"]):
        from okf.hooks import client

        if arguments[1] in client.FREQUENT and client.answer_from_server(arguments[1]):
            return

    from okf import cli

    cli.main(prog_name="okf")


if __name__ == "__main__":
    main()
