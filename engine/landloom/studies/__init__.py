"""Five published studies, as recipes over the public verbs."""
