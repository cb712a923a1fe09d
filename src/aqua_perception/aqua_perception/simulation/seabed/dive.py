"""Renders the view of a camera that moves over the seabed, with its ground truth."""

import cv2
import numpy as np
from numpy.random import Generator

from aqua_perception.core.detections import Detections
from aqua_perception.core.image_ops import Size
from aqua_perception.mapping.camera_model import CameraModel
from aqua_perception.simulation.seabed.animals import ANIMALS
from aqua_perception.simulation.seabed.routes import VehicleRoute, VehicleState, create_cruise_route
from aqua_perception.simulation.seabed.seabed import Seabed

_FOCAL_LENGTH_WIDTHS = 0.85
_CAMERA_PITCH_RADIANS = 0.45  # forwards from straight down
_ATTENUATION = np.array((0.4, 0.35, 0.85))  # BGR, at a turbidity of 1
_PARTICLE_COUNT = 70  # of marine snow
_PARTICLE_COLOR = (175, 185, 120)  # BGR
_MAX_ANIMAL_RADIUS = 300  # texture pixels

# Transforms from a sensor's frame to the vehicle's frame.
CAMERA_MOUNT = np.array(
    (
        (0, -np.cos(_CAMERA_PITCH_RADIANS), np.sin(_CAMERA_PITCH_RADIANS), 0),
        (-1, 0, 0, 0),
        (0, -np.sin(_CAMERA_PITCH_RADIANS), -np.cos(_CAMERA_PITCH_RADIANS), 0),
        (0, 0, 0, 1),
    )
)
ALTIMETER_MOUNT = np.array(((0, 0, 1, 0), (0, 1, 0, 0), (-1, 0, 0, 0), (0, 0, 0, 1)), float)  # its x axis points down


def compute_vehicle_pose(state: VehicleState) -> np.ndarray:
    """Return the (4, 4) transform from the vehicle's frame (x forward, z up) to the fixed frame (seabed at z = 0)."""
    cos = np.cos(state.heading)
    sin = np.sin(state.heading)
    return np.array(
        (
            (-sin, -cos, 0, state.x),
            (cos, -sin, 0, state.y),
            (0, 0, 1, state.altitude),
            (0, 0, 0, 1),
        )
    )


class Dive:
    """A deterministic synthetic dive that can be rendered at any time.

    Args:
        seed: Seeds the water, and the seabed if `scene` is None.
        size: (width, height) of a frame, in pixels.
        altitude_mm: Mean altitude of the default route, in millimetres.
        cell_counts: (columns, rows) of the default seabed.
        scene: A seabed and a route over it. The default is an endless cruise over a seabed that repeats.
        turbidity: Scales the attenuation of the water; 0 is clear.

    Attributes:
        size: (width, height) of a frame, in pixels.
        lens: The pinhole model of the camera.
        seabed: The seabed and its animals.
        route: The true state of the vehicle as a function of time.
    """

    def __init__(
        self,
        seed: int = 0,
        size: Size = (960, 540),
        altitude_mm: float = 1150,
        cell_counts: Size = (6, 8),
        scene: tuple[Seabed, VehicleRoute] | None = None,
        turbidity: float = 1,
    ) -> None:
        rng = np.random.default_rng(seed)
        if scene is None:
            scene = (Seabed(rng, *cell_counts), create_cruise_route(altitude_mm / 1000))
        self.seabed, self.route = scene
        self.size = size
        self.camera_model = _create_camera_model(size)

        # Positions are fractions of the frame's size, and velocities are fractions per second.
        particles = rng.uniform((0, 0, -0.02, 0.03), (1, 1, 0.02, 0.2), (_PARTICLE_COUNT, 4))
        self._particle_positions = particles[:, :2]
        self._particle_velocities = particles[:, 2:]
        self._transmission, self._backscatter = _compute_water_maps(rng, self.camera_model, turbidity)

    def render_frame(self, time: float) -> np.ndarray:
        """Return the (H, W, 3) uint8 BGR frame at `time` seconds."""
        image = cv2.warpPerspective(
            self.seabed.texture,
            self._compute_image_to_texture(time),
            self.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_WRAP,
        )
        image = cv2.add(cv2.multiply(image, self._transmission, scale=1 / 255), self._backscatter)
        particle_positions = (self._particle_positions + self._particle_velocities * time) % 1
        for center in (particle_positions * self.size).astype(int).tolist():
            cv2.circle(image, center, 1, _PARTICLE_COLOR, cv2.FILLED, cv2.LINE_AA)
        return image

    def get_ground_truth(self, time: float) -> Detections:
        """Return the animals that are at least partly in view at `time` seconds.

        The boxes are not clipped to the frame. `track_ids` are indices into `seabed.animals`.
        """
        image_to_texture = self._compute_image_to_texture(time)
        texture_to_image = np.linalg.inv(image_to_texture)
        corners_and_center = np.array(((0, 0), (1, 0), (0, 1), (1, 1), (0.5, 0.5))) * self.size
        footprint = _transform_points(corners_and_center, image_to_texture)

        # The texture repeats, so each animal is represented by its copy nearest to the centre of the view.
        texture_size = np.array(self.seabed.texture.shape[1::-1])
        tile_offsets = np.round((footprint[-1] - self.seabed.animal_centers) / texture_size) * texture_size
        centers = self.seabed.animal_centers + tile_offsets
        lower_bound = footprint.min(axis=0) - _MAX_ANIMAL_RADIUS
        upper_bound = footprint.max(axis=0) + _MAX_ANIMAL_RADIUS
        is_near_view = ((centers > lower_bound) & (centers < upper_bound)).all(axis=1)

        boxes = []
        animal_ids = []
        for animal_id in np.flatnonzero(is_near_view).tolist():
            texture_outline = self.seabed.animals[animal_id].outline + tile_offsets[animal_id]
            outline = _transform_points(texture_outline, texture_to_image)
            top_left = outline.min(axis=0)
            bottom_right = outline.max(axis=0)
            if (bottom_right > 0).all() and (top_left < self.size).all():
                boxes.append((*top_left, *bottom_right))
                animal_ids.append(animal_id)
        return Detections(
            boxes=np.array(boxes, np.float32).reshape(-1, 4),
            scores=np.ones(len(boxes), np.float32),
            class_ids=np.array([self.seabed.animals[animal_id].class_id for animal_id in animal_ids], int),
            classes=tuple(ANIMALS),
            track_ids=np.array(animal_ids, int),
        )

    def _compute_image_to_texture(self, time: float) -> np.ndarray:
        """Return the (3, 3) homography from frame pixels to texture pixels."""
        camera_pose = compute_vehicle_pose(self.route(time)) @ CAMERA_MOUNT
        texture_to_world = self.seabed.texture_to_world

        # The camera's position, in texture pixels.
        camera_x, camera_y, _ = np.linalg.solve(texture_to_world, (*camera_pose[:2, 3], 1))
        camera_y = camera_y % len(self.seabed.texture)
        camera_height = camera_pose[2, 3] / texture_to_world[0, 0]

        # Maps a ray's direction in the fixed frame to the point at which the ray meets the seabed.
        ray_to_texture = np.array(
            (
                (camera_height, 0, -camera_x),
                (0, -camera_height, -camera_y),
                (0, 0, -1),
            )
        )
        return ray_to_texture @ camera_pose[:3, :3] @ np.linalg.inv(self.camera_model.matrix)


def _create_camera_model(size: Size) -> CameraModel:
    width, height = size
    focal_length = _FOCAL_LENGTH_WIDTHS * width
    return CameraModel(size, np.array(((focal_length, 0, width / 2), (0, focal_length, height / 2), (0, 0, 1))))


def _compute_water_maps(rng: Generator, camera_model: CameraModel, turbidity: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the water's transmission (255 is clear) and backscatter, each as an (H, W, 3) uint8 BGR image."""
    width, height = camera_model.size
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    homogeneous_pixels = np.dstack((x, y, np.ones((height, width))))
    rays = homogeneous_pixels @ (CAMERA_MOUNT[:3, :3] @ np.linalg.inv(camera_model.matrix)).T
    squared_path_altitudes = (np.linalg.norm(rays, axis=2, keepdims=True) / rays[..., 2:]) ** 2
    transmission = np.exp(-squared_path_altitudes * turbidity * rng.uniform(0.7, 1.3) * _ATTENUATION)
    water_color = rng.uniform((90, 120, 20), (150, 155, 55))
    return (transmission * 255).astype(np.uint8), ((1 - transmission) * water_color).astype(np.uint8)


def _transform_points(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points[None], homography)[0]
