"""Whatever produces steps: models, simulators, environments and logs."""
