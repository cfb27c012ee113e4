"""What the machine allows: memory, forks, compiled kernels and process groups."""
