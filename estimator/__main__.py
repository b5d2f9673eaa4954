"""`python -m estimator`, the same as the `estimator` command."""

from .cli import main

if __name__ == "__main__":
    main()
