"""What runs inside each Python process under `rankwise sim`. All of it is private."""
