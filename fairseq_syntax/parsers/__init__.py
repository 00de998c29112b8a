"""Stand-alone parsers, each kind with its model, task, loss and dataset."""
