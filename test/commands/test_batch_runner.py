import cv2

from aqua_perception.commands.batch_runner import BatchRunner
from helpers.fixtures import write_file


def test_map_files_does_not_read_ahead_of_a_very_large_image(tmp_path):
    paths = [write_file(tmp_path / f"{index}.pgm", "P5 9248 6936 255 ") for index in range(4)]
    processed_paths = []
    thread_count = cv2.getNumThreads()
    processed_counts = [len(processed_paths) for _ in BatchRunner().map_files(processed_paths.append, paths)]
    cv2.setNumThreads(thread_count)
    assert processed_counts == [1, 2, 3, 4]
