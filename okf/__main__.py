"""The entry point of `okf`. The merge driver and frequent hooks run so often that they skip importing `okf.cli`."""

import atexit
import gc
import os
import sys


def main() -> None:
    """Run the command that `sys.argv` names, by a fast path if it has one."""
    gc.set_threshold(200_000)  # Imports, indexing and reviews make many objects, and little garbage.
    atexit.register(gc.freeze)  # Collecting them at the exit would take a tenth of a command's time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads for which okf has no use.
    arguments = sys.argv[1:]
    # Only the forms that `okf setup` writes have a fast path. click handles any other.
    if arguments[:1] == ["merge-driver"] and len(arguments) == 6 and arguments[5].isdecimal():
        from okf.merge import driver

        sys.exit(driver.run(*arguments[1:]))
    if len(arguments) > 1 and arguments[0] == "hook" and arguments[2:] in ([], ["--json"]):
        from okf.hooks import client

        if arguments[1] in client.FREQUENT:
            if not client.answer_quickly(arguments[1]):
                from okf.hooks import handler

                handler.answer(arguments[1], root=os.environ.get("OKF_ROOT"), as_json=True)
            return

    from okf import cli

    cli.main(prog_name="okf")


if __name__ == "__main__":
    main()
