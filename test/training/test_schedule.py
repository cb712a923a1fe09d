import math

import pytest

from aqua_perception.training.schedule import create_schedule
from aqua_perception.training.settings import TrainingSettings


def create_phase_schedules(images, **options):
    settings = TrainingSettings(distill=True, **options)
    return [create_schedule(images, settings, (640, 384), 1, is_teacher) for is_teacher in (True, False)]


def test_create_schedule_divides_budget_between_teacher_and_student(cached_image):
    schedules = create_phase_schedules([cached_image], epochs=40, minutes=20)
    assert [(schedule.max_epochs, schedule.max_seconds) for schedule in schedules] == [(10, 300), (30, 900)]


def test_create_schedule_gives_each_phase_500_steps_by_default(cached_image):
    for schedule in create_phase_schedules([cached_image] * 20):
        assert schedule.max_epochs / schedule.epochs_per_step == pytest.approx(500)
        assert schedule.max_seconds == math.inf
