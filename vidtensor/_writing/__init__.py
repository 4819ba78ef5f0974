"""What lies between `VideoWriter` and the C core: settings, arrays as frames, and where the bytes go."""

from vidtensor._writing.arrays import channels_last, frames_of_array, sound_rows
from vidtensor._writing.destination import Destination, Writable
from vidtensor._writing.encoder import Encoder
from vidtensor._writing.streams import ENCODERS_BIT_RATE, SoundSettings, VideoSettings
