"""For programs that import a checkout by the name of its folder."""

from pathlib import Path

from ..harness import Trial


def make_importable(trial: Trial, checkout: Path) -> None:
    """Lets both sides import `checkout` as a package, without exposing the folders beside it."""
    if not checkout.is_dir():
        raise FileNotFoundError(f"The program also needs a checkout at {checkout}.")
    folder = trial.data / f"import_{checkout.name}"
    folder.mkdir()
    (folder / checkout.name).symlink_to(checkout)
    for side in trial.sides:
        side.import_paths.append(folder)
