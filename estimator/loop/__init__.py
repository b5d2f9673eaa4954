"""The session loop that training, evaluation and prediction share, and its built-in hooks."""
