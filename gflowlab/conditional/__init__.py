"""One network for a range of temperatures, or of weights on several objectives."""
