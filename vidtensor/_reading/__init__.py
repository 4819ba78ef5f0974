"""Reading one video: from times to frames, the placing of clips, and the calls of the C decoder."""

from vidtensor._reading.clip_spec import POLICIES, ClipSpec, regular_starts
from vidtensor._reading.excerpt import Excerpt
from vidtensor._reading.opening import DecoderOptions, Opening
from vidtensor._reading.reader import MANY_FRAMES, VideoReader, stretch_of
from vidtensor._reading.sound import Sounds, new_samples, open_sound, sample_at
from vidtensor._reading.timeline import Timeline, is_float32
