"""Each lesson's exercises, in a module named after its topic."""
