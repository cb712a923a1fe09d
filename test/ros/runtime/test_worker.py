import queue
import threading

from aqua_perception.ros.runtime.worker import LatestItemWorker


def test_worker_processes_the_latest_item_of_each_camera_and_counts_the_others():
    batches = queue.Queue()
    resume_event = threading.Event()

    def process_items(items):
        batches.put(items)
        resume_event.wait()

    worker = LatestItemWorker("test", process_items)
    worker.submit_item("first")
    assert batches.get() == ["first"]
    for index in range(5):
        worker.submit_item(index, camera_index=index % 2)
    resume_event.set()
    assert batches.get() == [4, 3]
    assert worker.skipped_count == 3
    worker.stop_thread()
