"""The watchdog in a real PyTorch job."""

import re

import pytest


@pytest.mark.slow
def test_each_hang_raises_its_finding_on_gloo(torchrun):
    eager = {"RANKWISE_WATCHDOG": "200ms"}
    output = torchrun("hangs.py", "rankwise", "cpu", ranks=3, plugin="gloo", forks=True, env=eager)
    assert output.count("all checked") == 3
    # Just after a finding there are no warnings, so it may be of the all_reduce or of the barrier.
    assert re.search(r"rankwise: warning: \w+ #\d+ in group .* waits for rank 1", output), output


def test_a_deadlock_across_groups_raises_its_finding(torchrun):
    arguments = "hangs.py", "rankwise", "cpu", "a_deadlock_may_span_groups"
    output = torchrun(*arguments, ranks=3, forks=True, env={"RANKWISE_WATCHDOG": "200ms"})
    assert output.count("all checked") == 3


def test_ranks_that_list_other_members_do_not_form_a_group(torchrun):
    output = torchrun("members.py", ranks=3, forks=True)
    for words in ("disagree on the members", "rank 0 lists ranks 0-1", "rank 2 lists ranks 0, 2"):
        assert output.count(words) == 2, output
