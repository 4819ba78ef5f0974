"""Frames that are already in memory, as the C core takes them: arrays, PIL images, planes and PyAV frames."""

from vidtensor._pictures.arrays import DtypeError, as_array, is_instance
from vidtensor._pictures.picture import Picture
