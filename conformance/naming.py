"""A subject in words, and in code that gives it again."""

from __future__ import annotations

import base64
import pickle
import sys
import textwrap
import zlib
from types import ModuleType
from typing import Any

_LONGEST_TEXT = 400


def printable(text: str) -> str:
    """A subject's words, cut short, with control characters and lone surrogates spelled out."""
    shown = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown)


def described(subject: Any) -> str:
    named = subject if hasattr(subject, "__qualname__") else type(subject)
    return printable(
        getattr(subject, "__name__", "") if isinstance(subject, ModuleType) else named.__qualname__
    )


def importable_name(subject: Any) -> str | None:
    """`MODULE:` or `MODULE:NAME`, if a new process would find the subject there."""
    if isinstance(subject, ModuleType):
        return f"{subject.__name__}:" if _is_importable(subject.__name__) else None
    module = getattr(subject, "__module__", None) or ""
    names = [name for name, value in vars(sys.modules.get(module, sys)).items() if value is subject]
    names.sort(key=lambda name: name != getattr(subject, "__name__", None))
    return f"{module}:{names[0]}" if names and _is_importable(module) else None


def as_code(source: Any) -> tuple[str, str]:
    """Statements, and then an expression for the subject. One with no name is written out whole."""
    if isinstance(source, str):
        return "", repr(source)
    import cloudpickle

    name = source.__name__ if isinstance(source, ModuleType) else getattr(source, "__module__", "")
    home = sys.modules.get(name) if not _is_importable(name) else None
    try:
        if home:  # Otherwise the copy would only refer to it.
            cloudpickle.register_pickle_by_value(home)
        text = base64.b64encode(zlib.compress(cloudpickle.dumps(source))).decode()
    except Exception as error:  # It holds the user's objects.
        raise pickle.PicklingError(str(error)) from error
    finally:
        if home:
            cloudpickle.unregister_pickle_by_value(home)
    lines = "".join(f"    {line!r}\n" for line in textwrap.wrap(text, 92))
    return (
        "import base64, pickle, zlib\n\n"
        f"# A copy of {described(source)}, which has no name to import.\n"
        f"subject = pickle.loads(zlib.decompress(base64.b64decode(\n{lines})))\n"
    ), "subject"


def _is_importable(module: str) -> bool:
    """Being in `sys.modules` proves nothing: a script or a test may be there under any name."""
    top = module.partition(".")[0]
    return top not in ("", "__main__") and any(
        finder.find_spec(top, None) for finder in sys.meta_path
    )
