"""From a recipe to steps, and the stages that they run."""
