import os

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("command", "status"),
    [("verify", 0), ("export", 0), ("report --format html --fail-under 1", 1)],
)
def test_a_reader_that_has_left_does_not_change_the_exit_status(finished, command, status):
    reader, writer = os.pipe()
    os.close(reader)
    process = finished.project.start(*command.split(), stdout=writer)
    os.close(writer)
    assert "error" not in finished.project.finish(process, status).stderr


def test_closed_streams_do_not_harm_a_run(project, sim):
    project.write_grid(sim, 2)
    project.finish(project.start("run", "grid.yaml", preexec_fn=lambda: os.closerange(0, 3)))
    assert len(project.entries("grade")) == len(sim.calls) == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["--help", "export"])
def test_a_full_disk_gets_one_line_and_a_status_of_its_own(finished, command):
    with open("/dev/full", "w") as full:
        said = finished.project.finish(finished.project.start(command, stdout=full), 4).stderr
    assert said.startswith("error: Cannot write to stdout: No space left") and said.count("\n") == 1
