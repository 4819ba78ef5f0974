"""The benchmark of loaders and caches on a folder of videos. It needs torch."""

from vidtensor.bench._loaders.run import run_loaders
