"""The README's commands need no compiler, on any Python that they allow."""

import tomllib

import pytest
from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename

from tests.support import CHECKOUT

PACKAGES = tomllib.loads((CHECKOUT / "uv.lock").read_text(encoding="utf-8"))["package"]
PLATFORMS = {
    "win32": ["win_amd64"],
    "darwin": list(tags.mac_platforms((14, 0), "arm64")),
    "linux": [f"manylinux_2_{glibc}_x86_64" for glibc in range(5, 35)],
}
MACHINES = {"win32": "AMD64", "darwin": "arm64", "linux": "x86_64"}


def locked(name, version=None):
    return next(one for one in PACKAGES if one["name"] == name and version in (None, one.get("version")))


def required(package, environment, extras=()):
    optional = [one for extra in extras for one in package["optional-dependencies"][extra]]
    for dependency in [*package.get("dependencies", ()), *optional]:
        if "marker" not in dependency or Marker(dependency["marker"]).evaluate(environment):
            found = locked(dependency["name"], dependency.get("version"))
            yield found
            yield from required(found, environment, dependency.get("extra", ()))


def wheel_tags(package):
    names = (wheel["url"].rpartition("/")[2] for wheel in package.get("wheels", ()))
    return {tag for name in names for tag in parse_wheel_filename(name)[3]}


@pytest.mark.parametrize("minor", [11, 12, 13, 14])
@pytest.mark.parametrize("system", PLATFORMS)
def test_the_readmes_install_has_the_parser_and_needs_only_wheels(system, minor):
    environment = {
        "sys_platform": system,
        "platform_machine": MACHINES[system],
        "python_version": f"3.{minor}",
        "python_full_version": f"3.{minor}.0",
    }
    usable = {
        *tags.cpython_tags((3, minor), [f"cp3{minor}"], PLATFORMS[system]),
        *tags.compatible_tags((3, minor), platforms=PLATFORMS[system]),
    }
    assert "ast-grep-py" in {package["name"] for package in required(locked("okf-vault"), environment)}
    packages = required(locked("okf-vault"), environment, ["semantic"])
    assert {package["name"] for package in packages if usable.isdisjoint(wheel_tags(package))} == set()
