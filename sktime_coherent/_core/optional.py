"""Packages that only the newsvendor extra installs."""

import importlib.util


def require(*modules: str) -> None:
    """Refuse to go on without these optional packages."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(
                f"Ordering from censored sales needs the package {module!r}. In a clone of sktime-coherent, "
                'run: pip install ".[newsvendor]"',
                name=module,
            )
