import os

import mend_monai  # noqa: F401
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers fill the cores already, and threads that wait for each other would only spin.
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"
