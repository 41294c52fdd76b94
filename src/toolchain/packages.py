"""Lists the files of some installed packages and of their dependencies, as `name=value` lines for `toolchain::located`.

This runs outside the sandbox, so it reads only metadata and imports no package.
"""

from __future__ import annotations

import json
import os
import re
import site
import subprocess
import sys
from functools import cache
from importlib.metadata import Distribution, distributions
from pathlib import Path

DEBIAN_SITE = Path("/usr/lib/python3/dist-packages")
# Debian's pytz and dateutil have no time zones of their own.
TIME_ZONES = Path("/usr/share/zoneinfo")


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def site_folders() -> list[Path]:
    """Returns the folders that the interpreter imports packages from, in the order in which it searches them."""
    prefixes, environment = [sys.base_prefix], Path(sys.executable).parent.parent
    if (settings := environment / "pyvenv.cfg").is_file():
        print(f"python={sys.executable}\nsettings={settings}")
        sees_system = re.search(r"(?im)^include-system-site-packages\s*=\s*true", settings.read_text("utf-8"))
        prefixes = [str(environment), *(prefixes if sees_system else [])]
        # Debian's `site` lists a virtual environment's folder only if these differ from the base prefix.
        sys.prefix = sys.exec_prefix = str(environment)
    return [folder for folder in map(Path, dict.fromkeys(site.getsitepackages(prefixes))) if folder.is_dir()]


def dpkg_query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


@cache
def debian_packages() -> dict[str, tuple[set[Path], list[str]]]:
    """Returns the parts and the dependencies of each Debian package. Debian removes both from Python's own metadata."""
    listed = dpkg_query("--show", "--showformat=${db:Status-Status}\t${binary:Package}\t${Depends}\n", "python3-*")
    rows = [line.split("\t")[1:] for line in listed.splitlines() if line.startswith("installed\t")]
    files = dpkg_query("--listfiles", *(name for name, _ in rows)).split("\n\n")
    return {
        name.partition(":")[0]: (
            {Path(line) for line in lines.splitlines() if os.path.dirname(line) == str(DEBIAN_SITE)}
            | ({TIME_ZONES} if "tzdata" in depends else set()),
            re.findall(r"python3-[a-z0-9.+-]+", depends),
        )
        for (name, depends), lines in zip(rows, files)
    }


class Search:
    def __init__(self, folders: list[Path]) -> None:
        self.installed: dict[str, tuple[Path, Distribution]] = {}
        self.parts: set[Path] = set()
        self.seen: set[str] = set()
        for folder in folders:
            for package in distributions(path=[str(folder)]):
                if "Name" in package.metadata:
                    self.installed.setdefault(normalized(package.metadata["Name"]), (folder, package))

    def add(self, name: str) -> None:
        if name in self.seen or name not in self.installed:
            return
        self.seen.add(name)
        folder, package = self.installed[name]
        if json.loads(package.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable"):
            sys.exit(f"{name} is an editable install, whose files are elsewhere: install it without -e")
        metadata = Path(package._path)  # type: ignore[attr-defined]
        if folder == DEBIAN_SITE and (owners := [key for key, it in debian_packages().items() if metadata in it[0]]):
            self.add_debian(owners[0])
            return
        # An old kind of metadata has no list of the installed files, but it names the modules.
        names = {file.parts[0] for file in package.files or []} if package.read_text("RECORD") else set()
        names |= {module + end for module in (package.read_text("top_level.txt") or "").split() for end in ("", ".py")}
        self.parts |= {metadata, *(folder / name for name in names - {".."})}
        for requirement in package.requires or []:
            # Any other condition is ignored, because the dependency is taken only if it is installed.
            if not re.search(r";.*\bextra\b", requirement):
                self.add(normalized(re.split(r"[^\w.-]", requirement)[0]))

    def add_debian(self, name: str) -> None:
        if f"debian:{name}" not in self.seen and name in debian_packages():
            self.seen.add(f"debian:{name}")
            parts, dependencies = debian_packages()[name]
            self.parts |= parts
            for dependency in dependencies:
                self.add_debian(dependency)


def main() -> None:
    request, folders = json.loads(sys.argv[1]), site_folders()
    search = Search(folders)
    own = [name for name, (folder, _) in search.installed.items() if Path(sys.prefix) in folder.parents]
    for name in dict.fromkeys([*request["named"], *request["optional"]]):
        if found := search.installed.get(normalized(name)):
            search.add(normalized(name))
            print(f"found={name} {found[1].version}")
        elif name in request["named"]:
            sys.exit(f"the package {name} is not installed for {sys.executable}")
        else:
            print(f"missing={name}")
            if str(DEBIAN_SITE) in site.getsitepackages() and sys.prefix == sys.base_prefix:
                print(f"debian=python3-{normalized(name)}")
    if request["all"]:
        for name in own:
            search.add(name)
        # A module can also be copied there, with no metadata.
        search.parts |= {part for folder in folders if Path(sys.prefix) in folder.parents for part in folder.iterdir()}
        print(f"found=the packages in {sys.prefix}")
    for folder in folders:
        print(f"site={folder}")
    for part in sorted(part for part in search.parts if part.exists() and part.name != "__pycache__"):
        print(f"part={part}")


main()
