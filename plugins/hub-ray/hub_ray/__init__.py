"""Reports a run's evaluations to the Ray Tune trial that it runs in."""

from hub_ray.ending import Ray
from hub_ray.tracker import RayTracker

__all__ = ["Ray", "RayTracker"]
