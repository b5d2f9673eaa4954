import pytest

from estimator import ProfilerHook
from tests.models import events, make, ones


def test_it_is_made_eagerly_and_serves_two_calls(tmp_path):
    hook = ProfilerHook(save_steps=2, output_dir=str(tmp_path))
    make(tmp_path).train(ones, [hook], 3).train(ones, [hook], 4)
    timelines = sorted(int(path.stem.partition("-")[2]) for path in tmp_path.glob("timeline-*"))
    assert timelines[0] <= 3 < timelines[-1]
    tags = [e.tagged_run_metadata.tag for e in events(tmp_path) if e.tagged_run_metadata.tag]
    assert tags == [f"step_{step}" for step in timelines]


def test_it_needs_an_interval(tmp_path):
    with pytest.raises(ValueError, match="every_secs"):
        ProfilerHook(output_dir=str(tmp_path))
