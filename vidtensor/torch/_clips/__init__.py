"""What lies behind the datasets of clips: placing them, reading them, and what takes the place of a bad one."""

from vidtensor.torch._clips.bucket_order import BucketOrder, BucketSampler
from vidtensor.torch._clips.clips import BatchRequest, Clips, LoaderContext, Others, Task, in_order
from vidtensor.torch._clips.placing import Sampling
from vidtensor.torch._clips.postprocess import Postprocess
from vidtensor.torch._clips.spans import Seconds
from vidtensor.torch._clips.streamed import StreamedClips, Ticket
