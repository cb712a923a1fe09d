"""Running generators ahead on another thread."""

from contextlib import closing

from aqua_perception.utils.concurrency import prefetch_items


def consume_three_items():
    """Take three items at a prefetch depth of 2. Return them, and the events of the source generator."""
    events = []

    def generate_numbers():
        try:
            for number in range(1000):
                events.append(number)
                yield number
        finally:
            events.append("closed")

    source = generate_numbers()  # this reference prevents garbage collection from closing it
    with closing(prefetch_items(source, 2)) as prefetched:
        items = [next(prefetched) for _ in range(3)]
    return items, list(events)


def test_prefetch_items_keeps_the_order():
    items, _ = consume_three_items()
    assert items == [0, 1, 2]


def test_prefetch_items_stays_within_its_depth():
    _, events = consume_three_items()
    assert set(events) <= {0, 1, 2, 3, 4, "closed"}


def test_prefetch_items_closes_its_source():
    _, events = consume_three_items()
    assert events[-1] == "closed"
