"""A GPU machine may lack PyAV and the ffmpeg program, so the GPU bundle brings what they gave when it was packed."""

import functools
import hashlib
import inspect
import pickle
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "recorded"  # It exists only in the bundle.


def _files_here():
    return {path.name: path.read_bytes() for path in Path.cwd().iterdir() if path.is_file()}


def _by_content(argument):
    return argument.read_bytes() if isinstance(argument, Path) else argument


def recorded(function):
    """In the bundle, a call that was made before gives the same result, and the same files in the working directory."""

    @functools.wraps(function)
    def replaying(*arguments, **keywords):
        call = repr((function.__name__, [*map(_by_content, arguments)], keywords))
        record = FOLDER / hashlib.sha256(call.encode()).hexdigest()
        if not record.exists():
            before, result = _files_here(), function(*arguments, **keywords)
            result = list(result) if inspect.isgenerator(result) else result
            record.write_bytes(pickle.dumps((result, dict(_files_here().items() - before.items()))))
        result, files = pickle.loads(record.read_bytes())
        for name, content in files.items():
            Path(name).write_bytes(content)
        return iter(result) if inspect.isgeneratorfunction(function) else result

    return replaying if FOLDER.exists() else function
