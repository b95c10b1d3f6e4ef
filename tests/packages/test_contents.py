"""What an install holds, and what its libraries show and need."""

import re
from collections.abc import Callable
from pathlib import Path

from .installing import BUILD, ROOT, Install, run


def libraries_in(folder: Path) -> set[Path]:
    """Rankwise's own, each without its version."""
    files = [*folder.glob("librankwise*.so*"), *folder.glob("rankwise/**/*.so*")]
    return {Path(str(file.relative_to(folder)).partition(".so")[0]) for file in files}


def exports(library: Path) -> set[str]:
    table = run("nm", "--dynamic", "--defined-only", "--demangle", library)
    return {line.split(maxsplit=2)[2] for line in table.splitlines()}


def dynamic_entries(binary: Path, kind: str) -> list[str]:
    return re.findall(rf"\({kind}\).*\[(.*)\]", run("readelf", "--dynamic", binary))


def binaries_of(install: Install) -> list[Path]:
    files = [install.prefix / "bin/rankwise", *install.libraries.rglob("*.so*")]
    return [file for file in files if file.read_bytes().startswith(b"\x7fELF")]


def test_it_has_every_library_that_a_build_has(install: Install) -> None:
    assert Path("rankwise/librankwise-sim") in libraries_in(BUILD / "lib")
    assert libraries_in(install.libraries) == libraries_in(BUILD / "lib")


def test_sonames_are_versioned(install: Install) -> None:
    for name in ("librankwise.so.1", "librankwise_sim.so.1"):
        assert dynamic_entries(install.libraries / name, "SONAME") == [name]


def test_the_core_exports_what_the_headers_declare_and_no_more(install: Install) -> None:
    headers = "".join(file.read_text() for file in install.prefix.glob("include/rankwise/*.h"))
    declared = set(re.findall(r"^RW_(?:CHECKED|EXPORT) [^(]*\b(rw_\w+)\(", headers, re.MULTILINE))
    assert exports(install.libraries / "librankwise.so.1") == declared - {"rw_plugin_entry"}


def test_the_simulator_and_the_plugins_export_their_entries_only(install: Install) -> None:
    simulator = exports(install.libraries / "librankwise_sim.so.1")
    assert {re.split(r"[(\[]", name)[0].removeprefix("rankwise::sim::") for name in simulator} == {
        "Report::html",
        "Report::json",
        "Report::text",
        "Report::trace",
        "run",
        "run_processes",
    }
    for plugin in install.libraries.glob("rankwise/librankwise-*.so"):
        assert exports(plugin) == {"rw_plugin_entry"}, plugin


def test_no_run_path_leads_to_where_it_was_built(install: Install) -> None:
    for binary in binaries_of(install):
        assert dynamic_entries(binary, "RPATH") == [], "that would overrule LD_LIBRARY_PATH"
        for path in dynamic_entries(binary, "RUNPATH"):
            for folder in path.split(":"):
                assert folder.startswith("$ORIGIN") or Path(folder).is_dir(), (binary, folder)
                assert not Path(folder).is_relative_to(ROOT), (binary, folder)


def test_only_a_backends_plugin_needs_its_library(install: Install) -> None:
    for binary in binaries_of(install):
        if binary.name not in {f"librankwise-{name}.so" for name in ("gloo", "nccl", "ucx")}:
            needed = re.findall(r"=> (/.*) \(", run("ldd", binary))
            foreign = [file for file in needed if not Path(file).is_relative_to(install.prefix)]
            assert not re.search(r"lib(cuda|gloo|nccl|uc[mpst])", " ".join(foreign)), binary


def test_a_wheel_brings_the_libraries_of_its_build(installed: Callable[[str], Install]) -> None:
    wheel = installed("wheel")
    for binary in binaries_of(wheel):
        for file in re.findall(r"lib(?:boost|fmt)\S* => (.*) \(", run("ldd", binary)):
            assert Path(file).is_relative_to(wheel.prefix), binary
