"""Where a Lightning or Hugging Face trainer stands when it first reads a dataset.

A run that resumes makes its dataset anew, from the same seed, and so would repeat the draws of its first epoch.
Lightning tells a dataset nothing of that, and neither trainer reaches one through a `Subset`. But both read it, or
start its workers, from within their training call, so the trainer can be found on the stack.
"""

import inspect
import traceback

_LIGHTNING_MODULES = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
_TRANSFORMERS_MODULE = "transformers.trainer"


def is_within_lightning() -> bool:
    return any(frame.f_globals.get("__name__") in _LIGHTNING_MODULES for frame, _ in traceback.walk_stack(None))


def steps_done_by_trainer() -> int | None:
    """Returns 0 for a run that has just begun, and None outside a trainer."""
    frame = inspect.currentframe()
    while frame is not None:
        module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
        if module == _TRANSFORMERS_MODULE and function == "train":
            return int(frame.f_locals["self"].state.global_step)
        if module in _LIGHTNING_MODULES and function in ("fit", "_fit_impl"):
            trainer = frame.f_locals["self"]
            # Asking for the number of steps starts the workers before the checkpoint's progress is restored.
            checkpoint = getattr(trainer._checkpoint_connector, "_loaded_checkpoint", {})  # noqa: SLF001
            return int(trainer.global_step or checkpoint.get("global_step", trainer.ckpt_path is not None))
        frame = frame.f_back
    return None
