"""What a read plan holds: its requests and their groups, and the order of each epoch."""

from vidtensor.data._plan.epoch import Buffer, Epoch, Reading
from vidtensor.data._plan.order import LONGEST_SORTED_ORDER, lazy_permutation, occurrences, permutation, shard_size
from vidtensor.data._plan.requests import Groups, Requests, Survey, take_survey
from vidtensor.data._plan.state import NextEpochs, PlanState, Shard
