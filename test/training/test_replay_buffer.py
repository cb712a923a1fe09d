import itertools

import torch

from aqua_perception.training import replay_buffer
from aqua_perception.training.replay_buffer import ReplayBuffer


def fetch_values(step_count):
    """Return the input and the output value of each fetched batch. The input of the nth new batch is n."""
    buffer = ReplayBuffer(lambda pixels: [-pixels], torch.device("cpu"), seed=0)
    batches = ([torch.tensor([float(index)])] for index in itertools.count())
    return [[tensor.item() for tensor in buffer.fetch_batch(batches)] for _ in range(step_count)]


def test_fetch_batch_runs_network_once_in_twelve_steps_and_keeps_outputs_with_their_batch():
    values = fetch_values(120)
    assert [value for value, _ in values[::12]] == list(range(10))
    assert all(output == -value for value, output in values)
    assert len({value for value, _ in values[-11:]}) > 3


def test_fetch_batch_evicts_oldest_batches_beyond_memory_limit(monkeypatch):
    monkeypatch.setattr(replay_buffer, "_MAX_CPU_BYTES", 2 * 8)
    assert {value for value, _ in fetch_values(120)[-11:]} == {8, 9}
