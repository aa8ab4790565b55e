"""The parts of the poster's Table 1. Each has `run(context)`."""
