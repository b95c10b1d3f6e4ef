"""A build that cannot give what was asked for says why."""

import pytest

from .installing import ROOT, run


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"],
            "sudo apt-get install libcli11-dev libfmt-dev",
        ),
        (["-DRANKWISE_PLUGINS=mpi"], 'names "mpi"; give auto, none, or some of gloo, nccl, ucx'),
        (
            ["-DRANKWISE_PLUGINS=gloo", "-DCMAKE_DISABLE_FIND_PACKAGE_Gloo=ON"],
            "asks for gloo, whose library was not found",
        ),
    ],
)
def test_the_cause_is_named(options: list[str], cause: str) -> None:
    output = run("cmake", "-S", ROOT, "-B", "build", *options, status=1)
    assert cause in " ".join(output.split())
