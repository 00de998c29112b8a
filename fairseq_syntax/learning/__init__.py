"""What makes every translator learn more from an update: optimizer, schedule, batches, guided alignment."""
