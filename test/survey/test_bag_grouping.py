"""Which files form one split bag."""

import pytest

from aqua_perception.survey.discovery import find_recordings
from helpers.bag_files import START_TIME_NS, make_image_entry, make_tf_entry, write_bag_entries

SECOND_NS = 10**9


def write_part(path, start_seconds):
    """Write three seconds of images, after a latched message with the time at which the recorder started."""
    entries = [make_tf_entry("/tf_static", START_TIME_NS, 1.0)]
    entries += [make_image_entry("/image", START_TIME_NS + (start_seconds + index) * SECOND_NS) for index in range(4)]
    is_ros1 = ".bag" in path.suffixes
    bag_path = write_bag_entries(path.parent.with_name("part.bag" if is_ros1 else "mcap"), entries)
    path.parent.mkdir(exist_ok=True)
    if is_ros1:
        bag_path.rename(path)
    else:
        (bag_path / "mcap.mcap").rename(path)
        (bag_path / "metadata.yaml").unlink()
        bag_path.rmdir()


@pytest.mark.parametrize(
    ("start_seconds_by_name", "expected_file_counts"),
    [
        ({"a_0.bag": 0, "a_1.bag": 4, "a_2.bag.active": 8}, [3]),
        ({"a_9.bag": 0, "a_10.bag": 4}, [2]),
        (
            {"a_2024-05-01-10-00-00_0.bag": 0, "a_2024-05-01-10-00-04_1.bag": 4, "a_2024-05-01-11-00-00_0.bag": 99},
            [2, 1],
        ),
        ({"2024-05-01-10-00-00_0.bag": 0, "2024-05-01-10-00-04_1.bag": 4}, [2]),
        ({"a_0.mcap": 0, "a_1.mcap": 4}, [2]),
        ({"a_0.bag": 0, "a_1.bag": 4, "b_0.bag": 0, "b_1.bag": 4}, [2, 2]),
        pytest.param({"dive_1.bag": 0, "dive_2.bag": 600}, [1, 1], id="separate dives"),
        pytest.param({"rov_1.mcap": 0, "rov_2.mcap": 0}, [1, 1], id="simultaneous dives"),
        pytest.param({"a_0.bag": 0, "a_2.bag": 8}, [1, 1], id="missing part"),
    ],
)
def test_consecutive_parts_form_one_recording(tmp_path, start_seconds_by_name, expected_file_counts):
    paths = [tmp_path / "in" / name for name in start_seconds_by_name]
    for path in paths:
        write_part(path, start_seconds_by_name[path.name])
    for inputs in ([tmp_path / "in"], paths):
        recordings, _ = find_recordings(inputs)
        assert [len(recording.files) for recording in recordings] == expected_file_counts


def test_file_that_the_metadata_does_not_list_is_another_recording(tmp_path):
    directory = write_bag_entries(tmp_path / "dive", [make_image_entry("/image", START_TIME_NS)])
    write_part(directory / "other.mcap", 0)

    recordings, _ = find_recordings([directory])

    assert [[path.name for path in recording.files] for recording in recordings] == [
        ["dive.db3", "metadata.yaml"],
        ["other.mcap"],
    ]
