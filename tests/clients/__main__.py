"""Install the pinned clients, and run their trials in a network namespace that has only loopback.

Arguments go to pytest. `--record` also writes what the clients sent to the hooks into `recorded.json`.
"""

import os
import subprocess
import sys

from tests.clients.drivers import FOLDER

if __name__ == "__main__":
    subprocess.run(["npm", "install", "--prefix", FOLDER, "--silent", "--no-package-lock"], check=True)
    arguments = [argument for argument in sys.argv[1:] if argument != "--record"]
    files = [FOLDER / "trials.py", FOLDER / "slow_starts.py"]
    if "--record" in sys.argv:
        files.append(FOLDER / "record.py")
    isolate = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    sys.exit(subprocess.run([*isolate, *with_loopback, sys.executable, "-m", "pytest", *files, *arguments]).returncode)
