"""Import this before MONAI 1.6, which still uses a decorator that torch 2.16 has dropped."""

import torch

vars(torch.jit).setdefault("interface", lambda cls: cls)
