"""What steps run. Each function works in the run's folder, and its outputs appear whole or not at all."""
