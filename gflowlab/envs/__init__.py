"""GFlowNet environments: the `Environment` interface and its built-in implementations."""
