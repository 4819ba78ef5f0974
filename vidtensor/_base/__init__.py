"""What every layer uses: checks of arguments, seeds, threads, deadlines, shared arrays, safe text and types."""

from vidtensor._base.seeds import Draw, Purpose, Seed, SeedStream, check_seed, draw_from
from vidtensor._base.shared_arrays import shared_nonzero
from vidtensor._base.text import printable
from vidtensor._base.threads import check_not_stopped, pool
from vidtensor._base.types import *
