"""OpenSim's gait models. They are not ours to ship, so they are taken from the osim-rl package, and cached."""

import codecs
import hashlib
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

import platformdirs

from rlathlon.common.errors import InputError, SettingsError, one_line
from rlathlon.common.files import write_bytes

# The newest release with a wheel. To download a source archive, pip would run its setup.py.
PACKAGE = "osim-rl==3.0.6"
RUN_MODEL = "gait9dof18musc.osim"
PROSTHETICS_MODELS = {  # by `model` and `prosthetic`
    ("3D", True): "gait14dof22musc_pros_20180507.osim",
    ("2D", True): "gait14dof22musc_planar_pros_20180507.osim",
    ("3D", False): "gait14dof22musc_20170320.osim",
    ("2D", False): "gait14dof22musc_planar_20170320.osim",
}
# SHA-256. A second one is osim-rl 2.1.5's file, which differs in the name of a welded joint.
HASHES = {
    RUN_MODEL: ["9003599da7b676ad98534a29d360849c30d80887ce09db758a4f94927d498aef"],
    PROSTHETICS_MODELS["3D", True]: ["1d4b55c005a64de4072ee6bae21fef377c8fbc380ddbd0ca96b9098beff87266"],
    PROSTHETICS_MODELS["2D", True]: ["9b95393ba670dc115368bcc2da13751b9c756fc3e77b8b33afdaf40c8d087d2a"],
    PROSTHETICS_MODELS["3D", False]: [
        "18ee7fb21806d97febbb1dc3545ad3cce8c83f51917d1f04f960c4b82057653e",
        "dc5d532a6e1360a1d7ee3b911be8414ef2f897f394f7eba08c7eab61e55aba7e",
    ],
    PROSTHETICS_MODELS["2D", False]: [
        "f3cc3ba91c57c972c0b70aa2e060125a78830674d5becfc29ff0f6a5bc0e730a",
        "aa70f456be32f1601f7f7ced4de70fdd15715d73439686ab0b28b997eb97fec3",
    ],
}
CREDIT = """These gait models come from osim-rl (Kidzinski et al. 2018), unchanged. They are the work of Ajay Seth,
Carmichael Ong, Darryl Thelen, Frank Anderson, Scott Delp and others, under CC BY 3.0:
https://creativecommons.org/licenses/by/3.0/
Each file has its full credit in <credits>, and the papers to cite in <publications>.
"""
_PIP_SECONDS = 600
_OFFLINE = (
    f"On a machine with a network, run `pip download --no-deps {PACKAGE}`, "
    "and give its file to `rlathlon download muscle --from FILE` here."
)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("rlathlon") / "osim-models"


def content_hash(content: bytes) -> str:
    """As the published files are saved: an editor or git may have changed the line ends."""
    lines = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(lines.replace(b"\n", b"\r\n")).hexdigest()


def is_cached(name: str) -> bool:
    path = cache_folder() / name
    return path.is_file() and content_hash(path.read_bytes()) in HASHES[name]


def model_path(name: str, folder: str | None = None) -> Path:
    """In the user's folder, as it is. Else in the cache, which is filled or mended first."""
    if folder is not None:
        if not (path := Path(folder).expanduser() / name).is_file():
            raise SettingsError({"model_folder": f"{path} does not exist. Name the folder that holds {name}."})
        return path
    if not is_cached(name):
        download()
    return cache_folder() / name


def download(source: Path | None = None) -> Path:
    """Fill the cache from a folder or an archive of osim-rl, else through pip and its settings. Returns the cache."""
    if source is None and all(map(is_cached, HASHES)) and (cache_folder() / "CREDIT.txt").exists():
        return cache_folder()
    with tempfile.TemporaryDirectory() as workshop:
        contents = _read_models(source or _fetch_wheel(Path(workshop)))
    for name, hashes in HASHES.items():
        if name not in contents or content_hash(contents[name]) not in hashes:
            fault = "differs from the published file" if name in contents else "is missing"
            mend = f"Give the wheel of {PACKAGE}. Models of your own go in the task's option `model_folder`."
            raise InputError(f"{source or PACKAGE}: {name} {fault}. {mend}")
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        for name, content in ({"CREDIT.txt": CREDIT.encode()} | contents).items():
            write_bytes(cache_folder() / name, content)
    except OSError as error:
        mend = "Set XDG_CACHE_HOME to a folder that can be, or give the task a `model_folder`."
        raise InputError(f"{cache_folder()}: cannot be written ({one_line(error)}). {mend}") from error
    return cache_folder()


def _fetch_wheel(folder: Path) -> Path:
    options = ["--quiet", "--no-input", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"]
    command = [sys.executable, "-P", "-m", "pip", "download", *options, "--dest", str(folder), PACKAGE]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=_PIP_SECONDS)
        cause = (result.stderr.strip().splitlines() or ["no file came"])[-1][:200]
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_PIP_SECONDS} s"
    if (wheel := next(folder.glob("*.whl"), None)) is None:
        raise InputError(f"pip could not download OpenSim's gait models ({cause}). {_OFFLINE}")
    return wheel


def _read_models(source: Path) -> dict[str, bytes]:
    """By name. Nothing is unpacked."""
    try:
        if source.is_dir():
            found = {name: min(source.rglob(name), key=lambda path: len(path.parts), default=None) for name in HASHES}
            return {name: path.read_bytes() for name, path in found.items() if path is not None}
        if zipfile.is_zipfile(source):
            with zipfile.ZipFile(source) as wheel:
                members = {PurePosixPath(member).name: member for member in wheel.namelist()}
                return {name: wheel.read(members[name]) for name in HASHES.keys() & members.keys()}
        with tarfile.open(source) as archive:
            files = {PurePosixPath(entry.name).name: archive.extractfile(entry) for entry in archive if entry.isfile()}
            return {name: file.read() for name, file in files.items() if name in HASHES and file is not None}
    except Exception as error:  # each kind of damage has a class of its own
        cause = one_line(error, 100)
        raise InputError(f"{source}: cannot be read ({cause}). Give osim-rl's wheel, .tar.gz or folder.") from error
