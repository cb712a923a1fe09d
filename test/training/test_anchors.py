import pytest

from aqua_perception.models.networks import ARCHITECTURES
from aqua_perception.training.anchors import fit_anchors


@pytest.fixture
def head():
    return ARCHITECTURES["tinier"](1).head


def test_fit_anchors_keeps_anchors_that_match_boxes(head, rng):
    default_anchors = head.anchors.clone()
    fit_anchors(head, rng.uniform(20, 90, (200, 2)))
    assert head.anchors.equal(default_anchors)


def test_fit_anchors_adapts_to_elongated_boxes_in_order_of_area(head, rng):
    fit_anchors(head, rng.uniform((200, 4), (400, 8), (200, 2)))
    widths, heights = head.anchors.reshape(-1, 2).T
    assert (widths / heights > 20).all()
    assert ((widths * heights).diff() >= 0).all()
