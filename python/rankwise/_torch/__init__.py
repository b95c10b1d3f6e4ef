"""What the PyTorch backend shares with the simulator: from torch.distributed to operations."""
