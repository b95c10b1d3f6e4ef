"""The manual's links lead somewhere, and its quick starts do what they show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    for link in links:
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_every_page_is_linked_to():
    linked = {target for page in PAGES for target, _ in links_of(page) if target != page}
    assert set(PAGES[1:]) - linked == set()


@pytest.fixture(scope="module")
def installed(rankwise, tmp_path_factory):
    """The environment of a user who has installed the build."""
    prefix = tmp_path_factory.mktemp("prefix")
    install = ["cmake", "--install", rankwise.parents[1], "--prefix", prefix]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    return {
        **os.environ,
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "PYTHONPATH": f"{prefix}/lib/rankwise/python",
    }


def run_shell(command, folder, environment):
    return subprocess.run(
        ["bash", "-c", f"{command} 2>&1"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        timeout=600,
        check=False,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["start-cpp.md", "start-pytorch.md"])
def test_a_quick_start_does_what_it_shows(name, installed, tmp_path):
    text = (ROOT / "docs" / name).read_text()
    for block in FENCED.finditer(text):
        language, code = block.groups()
        if language != "console":
            file = re.findall(r"Save this as\s`(.*?)`", text[: block.start()])[-1]
            (tmp_path / file).write_text(code)
            continue
        for step in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            done = run_shell(command, tmp_path, installed)
            assert all(line in done.stdout for line in shown), f"{command}\n{done.stdout}"
            shows_error = any("error[" in line for line in shown)
            assert done.returncode == shows_error, f"{command}\n{done.stdout}"


@pytest.mark.slow
def test_the_tests_on_the_pytest_page_pass(installed, tmp_path):
    example = FENCED.search((ROOT / "docs/pytest.md").read_text()).group(2)
    (tmp_path / "test_example.py").write_text(example)
    done = run_shell("pytest", tmp_path, installed)
    assert "3 passed" in done.stdout, done.stdout
