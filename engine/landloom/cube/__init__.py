"""Making cubes and turning them into features."""
