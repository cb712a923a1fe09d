"""Ordered parallel maps and prefetching on threads."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

_MAX_THREAD_COUNT = 8
_PENDING_TASKS_PER_THREAD = 2

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def submit_ahead(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[Future[_Result]]:
    """Yield the future of `function(item)` for each item, in order.

    At most two tasks per thread are submitted ahead of the consumer, which bounds the memory that results occupy.
    """
    thread_count = min(cv2.getNumberOfCPUs(), _MAX_THREAD_COUNT)
    pending_futures: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for item in items:
            pending_futures.append(executor.submit(function, item))
            if len(pending_futures) > _PENDING_TASKS_PER_THREAD * thread_count:
                yield pending_futures.popleft()
        yield from pending_futures


def map_ordered(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yield `function(item)` for each item, in order, using a thread pool. The first exception ends the iteration."""
    return (future.result() for future in submit_ahead(function, items))


def prefetch_items(items: Generator[_Item, None, None], depth: int) -> Generator[_Item, None, None]:
    """Run the generator `items` on a separate thread, at most `depth` items ahead of the consumer.

    Closing the returned generator also closes `items`.
    """
    with ThreadPoolExecutor(1) as executor:
        pending_futures = deque(executor.submit(_take_next_item, items) for _ in range(depth))
        try:
            while next_items := pending_futures.popleft().result():
                pending_futures.append(executor.submit(_take_next_item, items))
                yield from next_items
        finally:
            for future in pending_futures:
                future.cancel()
            executor.submit(items.close)


def _take_next_item(items: Iterator[_Item]) -> list[_Item]:
    """Return a list of the next item, or an empty list if `items` is exhausted."""
    return list(itertools.islice(items, 1))


def run_in_daemon_thread(function: Callable[[_Item], _Result], argument: _Item) -> Future[_Result]:
    """Return the future of `function(argument)`. Unlike a pool's thread, a daemon thread does not delay exit."""
    future: Future[_Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function(argument))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future
