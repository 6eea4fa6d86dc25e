"""`grammar/` and `protocols/` sit outside the package, so each way of installing has to be shown to find them."""

import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from conftest import ROOT

PROJECT = ("llmcontract", "grammar", "protocols", "examples", "pyproject.toml", "README.md", "LICENSE")


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    copy.mkdir()
    for name in PROJECT:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    return copy


class Environment:
    """Empty, but for this environment's libraries. Their own path files are not read, so our package is not there."""

    def __init__(self, folder):
        venv.create(folder)
        self.scripts = folder / ("Scripts" if sys.platform == "win32" else "bin")
        packages = Path(self.run("python", "-c", "import site; print(site.getsitepackages()[-1])").stdout.strip())
        (packages / "zz-libraries.pth").write_text("\n".join(site.getsitepackages()))

    def run(self, program, *arguments, cwd=None):
        command = [self.scripts / program, *arguments]
        return subprocess.run(command, cwd=cwd or self.scripts, capture_output=True, encoding="utf-8")

    def pip(self, command, *arguments):
        done = self.run("python", "-m", "pip", command, "--no-deps", "--no-index", "--no-build-isolation", *arguments)
        assert done.returncode == 0, done.stderr

    def check(self, package_under, cwd=None):
        found = self.run("python", "-c", "import llmcontract; print(llmcontract.__file__)", cwd=cwd).stdout
        assert Path(found.strip()).is_relative_to(package_under)
        for command in (["llmcontract"], ["python", "-m", "llmcontract"]):
            done = self.run(*command, "replay", "tau-airline", ROOT / "examples/conversations.jsonl", cwd=cwd)
            assert (done.returncode, "confirm_then_mutate" in done.stdout) == (1, True), done.stderr


@pytest.fixture
def environment(tmp_path):
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    return Environment(tmp_path / "environment")


def test_a_wheel(checkout, environment, tmp_path):
    environment.pip("wheel", "--wheel-dir", tmp_path, checkout)
    shutil.rmtree(checkout)
    environment.pip("install", "--ignore-installed", *tmp_path.glob("*.whl"))
    environment.check(tmp_path / "environment")
    assert list((tmp_path / "environment").rglob("llmcontract/builder/**/*.html"))


def test_a_git_url(checkout, environment, program, tmp_path):
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm."],
    ):
        subprocess.run([program("git"), *command], cwd=checkout, check=True)
    environment.pip("install", "--ignore-installed", f"git+{checkout.as_uri()}")
    environment.check(tmp_path / "environment")


def test_an_editable_install_follows_the_checkout(checkout, environment):
    environment.pip("install", "--ignore-installed", "--editable", checkout)
    environment.check(checkout)
    (checkout / "protocols/added.proto").write_text("event A = call a")
    assert environment.run("llmcontract", "list", "added").returncode == 0


def test_a_plain_install_used_from_the_checkout(checkout, environment):
    environment.pip("install", "--ignore-installed", checkout)
    environment.check(checkout, cwd=checkout)
