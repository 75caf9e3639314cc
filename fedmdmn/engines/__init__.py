"""Where messages travel: Ray actors, or this process."""

from importlib.util import find_spec

from fedmdmn.errors import UserError

ENGINES = ("ray", "local")


def _has_ray() -> bool:
    try:
        return find_spec("ray") is not None
    except ImportError:
        return False


DEFAULT_ENGINE = "ray" if _has_ray() else "local"
"""Both give the same model. A site installs no Ray, and some platforms have none."""


def require_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise UserError(f'--engine: "{engine}" is unknown. Engines: {", ".join(ENGINES)}.')
    if engine == "ray" and not _has_ray():
        raise UserError(
            "--engine: Ray is not installed here. Use --engine local, or run "
            'pip install "flwr[simulation]" (on Windows, that has Ray only up to Python 3.12).'
        )
