"""Transfers the counter's animal map to a recording's result."""

import numpy as np

from aqua_perception.mapping.animal_map import AnimalMap
from aqua_perception.mapping.coverage import CELL_SIZE, TILE_CELLS, Coverage
from aqua_perception.survey.georeferencing import Georeferencer
from aqua_perception.survey.report_images import encode_base64_png
from aqua_perception.survey.results import CountedAnimal, RecordingResult, SurveyMap
from aqua_perception.survey.trajectory import Waypoint

_MAX_IMAGE_SIDE_PIXELS = 800
_MAX_TRAJECTORY_POINTS = 2000
_MARGIN_METERS = 0.3
_COVERED_COLOR_BGRA = (228, 214, 186, 255)


def add_map_to_result(
    result: RecordingResult, animal_map: AnimalMap, waypoints: list[Waypoint], fixed_frame: str
) -> None:
    """Set the result's map, and the position, size and GPS fix of each mapped animal. No-op without `waypoints`."""
    if not waypoints:
        return
    result.survey_map = _build_survey_map(animal_map, waypoints, fixed_frame)
    _set_animal_positions(result.animals, animal_map, Georeferencer(waypoints, result.survey_map.is_ned))


def _set_animal_positions(animals: list[CountedAnimal], animal_map: AnimalMap, georeferencer: Georeferencer) -> None:
    animals_by_track_id = {animal.track_id: animal for animal in animals}
    for track_id, position, size in animal_map.animals[["id", "position", "size"]].tolist():
        animal = animals_by_track_id[track_id]
        animal.position = tuple(position.round(3).tolist())
        animal.size = round(size, 3)
        if not animal.gps_fix:  # no fix was recorded near the time of its observation
            continue
        gps_fix = georeferencer.locate_point(position[0], position[1], animal.last_time)
        if gps_fix is not None:
            animal.gps_fix = gps_fix
            animal.gps_fix_subject = "animal"


def _build_survey_map(animal_map: AnimalMap, waypoints: list[Waypoint], fixed_frame: str) -> SurveyMap:
    coverage = animal_map.coverage
    trajectory = np.array([(waypoint.x, waypoint.y) for waypoint in waypoints])
    points = np.vstack((trajectory, animal_map.animals["position"][:, :2], *_find_tile_extremes(coverage)))

    # A pixel spans a whole number of coverage cells, and the origin lies on a cell boundary.
    min_corner = np.floor((points.min(axis=0) - _MARGIN_METERS) / CELL_SIZE) * CELL_SIZE
    extent = points.max(axis=0) + _MARGIN_METERS - min_corner
    meters_per_pixel = CELL_SIZE * np.ceil((extent / CELL_SIZE / _MAX_IMAGE_SIDE_PIXELS).max())
    image_size = np.ceil(extent / meters_per_pixel).astype(int)
    max_corner = min_corner + image_size * meters_per_pixel

    width, height = image_size
    coverage_image = np.zeros((height, width, 4), np.uint8)
    for tile_key in coverage.tiles:
        pixels = (_get_covered_cell_centers(coverage, tile_key) - min_corner) / meters_per_pixel
        columns, rows = pixels.astype(int).T
        coverage_image[rows, columns] = _COVERED_COLOR_BGRA

    trajectory_step = len(trajectory) // _MAX_TRAJECTORY_POINTS + 1
    return SurveyMap(
        fixed_frame=fixed_frame,
        area=coverage.area,
        bounds=(*min_corner.round(3), *max_corner.round(3)),
        coverage_png=encode_base64_png(coverage_image),
        trajectory=trajectory[::trajectory_step].round(2).tolist(),
    )


def _find_tile_extremes(coverage: Coverage) -> list[np.ndarray]:
    """Return the minimum and maximum (x, y) of each tile's covered cells, in metres."""
    extremes = []
    for tile_key in coverage.tiles:
        cell_centers = _get_covered_cell_centers(coverage, tile_key)
        if len(cell_centers):
            extremes += [cell_centers.min(axis=0), cell_centers.max(axis=0)]
    return extremes


def _get_covered_cell_centers(coverage: Coverage, tile_key: tuple[int, int]) -> np.ndarray:
    """Return the (x, y) of one tile's covered cells (N, 2), in metres."""
    cell_indices = np.argwhere(coverage.tiles[tile_key].T) + np.multiply(tile_key, TILE_CELLS)
    return (cell_indices + 0.5) * CELL_SIZE
